// Replays the calls that test/cases wrote, on each instruction set. Each gives its result, writes
// nothing else and allocates nothing, and its Create call survives any failed allocation. This is
// how emulators and sanitizers reach the kernels without Python.
// usage: replay [FILE]    by default PROGRAM.calls; test/cases/support/replay.py has the format
#include "../fuzz/memory.h"
#include "../fuzz/recipes.h"
#include "../fuzz/samplers.h"
#include "../fuzz/serving.h"
#include "allocations.h"
#include "owned.h"

#include <cinttypes>
#include <set>

namespace {

class Reader {
public:
    explicit Reader(const std::string &path) : file_(fopen(path.c_str(), "rb")) {
        check(file_, "the calls can be opened", path.c_str(), 0);
    }
    ~Reader() { fclose(file_); }

    template <class T = size_t>
    T number() {
        T value;
        CHECK(fread(&value, sizeof value, 1, file_) == 1);
        return value;
    }
    std::string string() {
        std::string text(number(), 0);
        CHECK(fread(text.data(), 1, text.size(), file_) == text.size());
        return text;
    }
    template <class T>
    std::vector<T> list() {
        std::vector<T> items;
        for (size_t left = number(); left > 0; --left)
            items.emplace_back(*this);
        return items;
    }

private:
    FILE *file_;
};

struct Bytes : std::string {
    explicit Bytes(Reader &in) : std::string(in.string()) {}
};

// What a member of a parameter struct points to.
struct Pointee {
    explicit Pointee(Reader &in) : offset(in.number()), bytes(in) {}

    size_t offset;
    Bytes bytes;
};

struct Parameter {
    explicit Parameter(Reader &in) : number(in.number()) {
        number.real = in.number<double>();
        array = in.string();
        pointees = in.list<Pointee>();
        for (const Pointee &pointee : pointees) {
            const char *address = pointee.bytes.empty() ? nullptr : pointee.bytes.data();
            std::memcpy(&array[pointee.offset], &address, sizeof address);
        }
    }
    fuzz::Value value() const { return array.empty() ? number : fuzz::Value(array.data()); }

    fuzz::Value number;
    std::string array;
    std::vector<Pointee> pointees;
};

class Operand {
public:
    explicit Operand(Reader &in) : tensor_{infiniDtype_t(in.number()), {}} {
        if (!tensor_.dtype) return;
        tensor_.shape.resize(in.number());
        for (size_t &length : tensor_.shape)
            length = in.number();
        for (size_t axis = 0; axis < tensor_.shape.size(); ++axis)
            tensor_.strides.push_back(in.number<ptrdiff_t>());
        before_ = in.string();
        low_ = in.string();
        high_ = in.string();
        alternatives_ = in.list<Bytes>();
        tensor_.measure();
        block_ = fuzz::Block(tensor_.end - tensor_.begin, 0);
        tensor_.data = block_.data() - tensor_.begin;
        layout_ = std::make_unique<Described>(tensor_.shape, tensor_.dtype, tensor_.strides);
    }

    infiniopTensorDescriptor_t layout() const {
        return layout_ ? infiniopTensorDescriptor_t(*layout_) : nullptr;
    }

    // Returns the pointer for the run. An output starts as a huge number.
    void *prepare(infiniopHandle_t handle) {
        std::memset(block_.data(), 0x7b, tensor_.end - tensor_.begin);
        size_t next = 0;
        if (fuzz::among(fuzz::kPacked, tensor_.dtype)) {
            pack(handle);
        } else if (!before_.empty()) {
            tensor_.for_each_run([&](int64_t at) {
                std::memcpy(tensor_.data + at, &before_[next % before_.size()], tensor_.run);
                next += tensor_.run;
            });
        }
        block_.remember();
        block_.fence(true);
        return tensor_.data;
    }

    // What is wrong after the run, or nothing.
    std::string fault() {
        block_.fence(false);
        if (!low_.empty())
            tensor_.for_each_run(
                [&](int64_t at) { block_.excuse(tensor_.data + at, tensor_.run); });
        if (!block_.unchanged()) return "a byte that is no output's was written";
        if (low_.empty()) return "";

        const std::string found = tensor_.contents();
        const size_t width = fuzz::Unit(tensor_.dtype).alignment();
        for (size_t at = 0; at < found.size(); at += width) {
            uint64_t value = 0, low = 0, high = 0;
            std::memcpy(&value, &found[at], width);
            std::memcpy(&low, &low_[at % low_.size()], width);
            std::memcpy(&high, &high_[at % high_.size()], width);
            if (rank(low, width) <= rank(value, width) && rank(value, width) <= rank(high, width))
                continue;
            if (is_alternative(at / width, &found[at], width)) continue;
            char text[128];
            snprintf(text, sizeof text,
                     "element %zu has the bits %" PRIx64 ", expected %" PRIx64 " to %" PRIx64,
                     at / width, value, low, high);
            return text;
        }
        return "";
    }

private:
    // The packed layout is the library's own, so the file has plain blocks.
    void pack(infiniopHandle_t handle) {
        const Described blocks(tensor_.shape, infiniDtype_t(tensor_.dtype - 1000));
        infiniopOperatorDescriptor_t desc;
        OK(infiniopCreateCpyDescriptor(handle, &desc, layout(), blocks));
        std::vector<char> workspace = workspace_of(desc);
        allocations = 0;
        OK(infiniopCpy(desc, workspace.data(), workspace.size(), tensor_.data, before_.data(),
                       nullptr));
        CHECK(allocations == 0);
        OK(infiniopDestroyDescriptor(desc));
    }

    bool is_alternative(size_t element, const char *value, size_t width) const {
        if (alternatives_.empty()) return false;
        const Bytes &values = alternatives_[element];
        for (size_t at = 0; at < values.size(); at += width)
            if (!std::memcmp(&values[at], value, width)) return true;
        return false;
    }

    // Orders floats by their bits, with -0 below 0 and the one NaN below all. Any other type has
    // equal bounds.
    static int64_t rank(uint64_t bits, size_t width) {
        const uint64_t sign = uint64_t(1) << (8 * width - 1);
        return bits & sign ? -1 - int64_t(bits - sign) : int64_t(bits);
    }

    fuzz::Tensor tensor_;
    fuzz::Block block_{0, 0};
    std::unique_ptr<Described> layout_;
    std::string before_, low_, high_; // the elements in row-major order, which repeat if too few
    std::vector<Bytes> alternatives_;
};

class Call {
public:
    explicit Call(Reader &in)
        : op_(find(in.string().c_str())), label_(in.string()), operands_(in.list<Operand>()),
          at_creation_(in.list<Parameter>()), at_run_(in.list<Parameter>()) {}

    void replay(infiniopHandle_t handle, const char *isa) {
        OK(infiniopSetIsa(handle, isa));
        infiniopOperatorDescriptor_t desc;
        allocations = 0;
        check(!op_.create(creation(handle, &desc)), label_.c_str(), op_.name, 0);
        CHECK(allocations > 0); // That was counted, or else the count below proves nothing.
        std::vector<char> workspace = workspace_of(desc);
        fuzz::Values values = {desc};
        if (op_.takes_workspace(operands_.size() + at_run_.size()))
            values.insert(values.end(), {workspace.data(), workspace.size()});
        for (Operand &operand : operands_)
            values.push_back(operand.prepare(handle));
        for (const Parameter &parameter : at_run_)
            values.push_back(parameter.value());
        values.push_back(nullptr);

        allocations = 0;
        check(!op_.run(values) && allocations == 0, label_.c_str(), op_.name, 0);
        OK(infiniopDestroyDescriptor(desc));
        for (size_t i = 0; i < operands_.size(); ++i) {
            const std::string fault = operands_[i].fault();
            if (fault.empty()) continue;
            fprintf(stderr, "%s (%s) on %s, tensor %zu: %s\n", op_.name, label_.c_str(), isa, i,
                    fault.c_str());
            _Exit(1);
        }
    }

    // Calls that allocate equally often fail alike, so the first stands for the rest.
    void fail_creation(infiniopHandle_t handle) const {
        static std::set<std::pair<const fuzz::Operator *, long>> tried;
        infiniopOperatorDescriptor_t desc;
        const fuzz::Values values = creation(handle, &desc);
        allocations = 0;
        OK(op_.create(values));
        const long count = allocations;
        OK(infiniopDestroyDescriptor(desc));
        if (tried.insert({&op_, count}).second)
            fail_each_creation(op_.name, desc, [&] { return op_.create(values); });
    }

private:
    static const fuzz::Operator &find(const char *name) {
        const auto found =
            std::find_if(fuzz::operators.begin(), fuzz::operators.end(),
                         [&](const fuzz::Operator &op) { return !strcmp(op.name, name); });
        check(found != fuzz::operators.end(), "the operator has a recipe", name, 0);
        return *found;
    }

    fuzz::Values creation(infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc) const {
        fuzz::Values values = {handle, desc};
        for (size_t i = op_.undescribed(operands_.size(), at_creation_.size());
             i < operands_.size(); ++i)
            values.push_back(operands_[i].layout());
        for (const Parameter &parameter : at_creation_)
            values.push_back(parameter.value());
        return values;
    }

    const fuzz::Operator &op_;
    std::string label_;
    std::vector<Operand> operands_;
    std::vector<Parameter> at_creation_, at_run_;
};

} // namespace

int main(int argc, char **argv) {
    Reader in(argc > 1 ? argv[1] : argv[0] + std::string(".calls"));
    const Threads handle(2);
    const size_t count = in.number();
    CHECK(count > 0);
    for (size_t i = 0; i < count; ++i) {
        Call call(in);
        for (int level = 0; const char *isa = infiniopAvailableIsa(level); ++level)
            call.replay(handle, isa);
        call.fail_creation(handle);
    }
    printf("%zu calls\n", count);
}
