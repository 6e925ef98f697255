// Parameter structs that gain members from release to release. Each starts with the size that the
// client's header gave it, and is read by that size.
#pragma once

#include "core/error.h"

#include <cstring>

namespace infiniop {

// Follows an argument's value in a message: " in row 3", or nothing for a lone row.
struct InRow {
    int64_t row = -1;
};
inline void print(Message &out, InRow where) {
    if (where.row >= 0) out.format(" in row {}", where.row);
}

// Each struct specializes this with `kFirstSize`, its size when it was first released, and
// `defaults()`. A release must leave no padding at the struct's end: the next could put a member
// there, and the size would not tell.
template <class Params>
struct ParamsTraits;

// A greater size would hold settings that this library does not know, and must not ignore.
template <class Params>
void require_params_size(size_t size, InRow where = {}) {
    require(size >= ParamsTraits<Params>::kFirstSize && size <= sizeof(Params) &&
                size % alignof(Params) == 0,
            kBadParam, "params has size {}{}, expected its sizeof, {}, or an earlier release's",
            size, where, sizeof(Params));
}

// Fills a client's struct of `size` bytes.
template <class Params>
void write_params(void *params, size_t size, Params values) {
    require_params_size<Params>(size);
    values.size = size;
    std::memcpy(non_null(params, "params"), &values, size);
}

// The client's structs: one for each row, or one for all. Call `check` before reading any.
template <class Params>
class ParamsArray {
public:
    ParamsArray(const void *entries, size_t count)
        : entries_(static_cast<const std::byte *>(entries)), count_(count),
          entry_size_(entries && count > 0 ? size_at(0) : 0) {}

    void check(int64_t rows) const {
        require(count_ == 1 || count_ == size_t(rows), kBadParam,
                "params_count is {}, expected 1 or the number of rows, {}", count_, rows);
        if (count_ == 0) return;
        non_null(entries_, "params");
        require_params_size<Params>(entry_size_, where(0));
        for (size_t i = 1; i < count_; ++i) {
            const size_t size = size_at(i * entry_size_);
            require(size == entry_size_, kBadParam, "params has size {}{}, expected {} as in row 0",
                    size, where(i), entry_size_);
        }
    }

    // Members that the client's header lacks have their defaults. So do all the later members if
    // they are all 0: a client of the first release, compiled again, may have zeroed its struct.
    Params operator[](int64_t row) const {
        static constexpr Params kDefaults = ParamsTraits<Params>::defaults();
        static constexpr std::byte kZeros[sizeof(Params)] = {};
        constexpr size_t kFirstSize = ParamsTraits<Params>::kFirstSize;
        const std::byte *entry = entries_ + (count_ == 1 ? 0 : row * entry_size_);
        const bool is_first =
            std::memcmp(entry + kFirstSize, kZeros, entry_size_ - kFirstSize) == 0;
        Params params = kDefaults;
        std::memcpy(&params, entry, is_first ? kFirstSize : entry_size_);
        return params;
    }

    // An entry that serves all rows is no particular row's.
    InRow where(size_t entry) const { return {count_ > 1 ? int64_t(entry) : -1}; }
    size_t count() const { return count_; }
    const void *data() const { return entries_; }
    size_t bytes() const { return count_ * entry_size_; }

private:
    size_t size_at(size_t offset) const {
        size_t size;
        std::memcpy(&size, entries_ + offset, sizeof size);
        return size;
    }

    const std::byte *entries_;
    size_t count_, entry_size_;
};

// A client's one struct.
template <class Params>
Params read_params(const Params *params) {
    const ParamsArray<Params> one(params, 1);
    one.check(1);
    return one[0];
}

} // namespace infiniop
