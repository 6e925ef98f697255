// The arguments of one operator's Create and run functions, as a recipe draws them.
#pragma once

#include "tensor.h"

#include <memory>
#include <type_traits>
#include <utility>

namespace fuzz {

// An argument, which takes the type of the parameter that it is passed for.
struct Value {
    template <class T>
    Value(T value) {
        if constexpr (std::is_floating_point_v<T>)
            real = value;
        else
            bits = (uint64_t)value;
    }
    template <class T>
    T as() const {
        if constexpr (std::is_floating_point_v<T>)
            return T(real);
        else
            return (T)bits;
    }

    uint64_t bits = 0;
    double real = 0;
};
using Values = std::vector<Value>;

// A function of the library, whatever its parameters.
class Function {
public:
    template <class... Parameters>
    Function(infiniStatus_t (*function)(Parameters...))
        : arity(sizeof...(Parameters)), function_(reinterpret_cast<void (*)()>(function)),
          apply_([](void (*erased)(), const Value *values) {
              return apply(reinterpret_cast<decltype(function)>(erased), values,
                           std::index_sequence_for<Parameters...>());
          }) {}

    infiniStatus_t operator()(const Values &values) const {
        CHECK(values.size() == arity);
        return apply_(function_, values.data());
    }

    const size_t arity;

private:
    template <class... Parameters, size_t... kAt>
    static infiniStatus_t apply(infiniStatus_t (*function)(Parameters...), const Value *values,
                                std::index_sequence<kAt...>) {
        return function(values[kAt].as<Parameters>()...);
    }

    void (*function_)();
    infiniStatus_t (*apply_)(void (*)(), const Value *);
};

struct Call {
    // A kernel takes a second thread from about 2^15 elements.
    explicit Call(Choices &choices)
        : in(choices), room(in.one_in(16) ? in.pick({1 << 16, 1 << 17, 1 << 18}) : 1 << 12) {}

    // Mostly short or at the edge of a tile. The product of a call's lengths stays within `room`,
    // unless one is huge.
    size_t length(size_t multiple = 1) {
        const size_t kind = in.below(64), most = std::max<size_t>(room / multiple, 1);
        if (kind == 63) return in.huge() / multiple * multiple;
        if (kind == 62) return 0;
        size_t n = most;
        if (kind < 24) {
            n = kind % 8 + 1;
        } else if (kind < 44) {
            n = (kind % 4 ? 4 : 12) << in.below(kind < 36 ? 5 : 11);
            n += in.pick({0, 1, -1});
        } else if (kind < 56) {
            n = in.below(most) + 1;
        }
        n = ((n - 1) % most + 1) * multiple;
        room = std::max<size_t>(room / n, 1);
        return n;
    }
    // A number of heads, batches or repeats.
    size_t few() {
        if (in.one_in(8)) return length();
        const size_t n = in.pick({1, 2, 1, 3, 4});
        room = std::max<size_t>(room / n, 1);
        return n;
    }
    Shape shape(size_t least_rank = 0, size_t most_rank = INFINIOP_MAX_RANK) {
        Shape lengths(std::clamp<size_t>(in.one_in(4) ? in.below(9) : in.below(3) + 1, least_rank,
                                         most_rank));
        // The axis that is drawn first has the most room.
        for (size_t axis = lengths.size(); axis-- > 0;)
            lengths[axis] = axis + 2 < lengths.size() ? few() : length();
        if (lengths.size() > 1 && in.one_in(4)) std::reverse(lengths.begin(), lengths.end());
        return lengths;
    }

    Dtype number() { return in.one_in(3) ? in.pick(kIntegers) : in.pick(kFloats); }
    Dtype any_dtype() { return in.one_in(4) ? Dtype(in.below(19) + 1) : number(); }
    Dtype index(size_t limit) {
        if (limit <= 128) return in.pick(kIntegers);
        return kIntegers[in.below(limit <= 32768 ? 6 : 4)];
    }
    int optional() { return in.one_in(3) ? Tensor::kAbsent : 0; }

    // The tensors are declared in the order of the parameters.
    void input(Dtype dtype, const Shape &shape, int rules = 0, size_t id_limit = 0) {
        Tensor tensor{dtype, shape, rules, id_limit};
        if (in.one_in(3)) tensor.draw_strides(in);
        if (in.one_in(32)) tensor.perturb(in);
        tensors.push_back(std::move(tensor));
    }
    void output(Dtype dtype, const Shape &shape, int rules = 0) {
        input(dtype, shape, rules | Tensor::kOutput);
    }
    void ids(const Shape &shape, size_t limit) { input(index(limit), shape, 0, limit); }

    // An array parameter of exactly that many elements, which lives as long as the call.
    template <class T>
    T *array(size_t size) {
        T *elements = new T[size]();
        arrays.emplace_back(elements, [](void *kept) { delete[] static_cast<T *>(kept); });
        if constexpr (std::is_arithmetic_v<T>)
            numbers.emplace_back(reinterpret_cast<uint8_t *>(elements), size * sizeof(T));
        return elements;
    }

    Choices &in;
    size_t room;
    std::vector<Tensor> tensors;
    Values at_creation, at_run; // what follows the tensors
    bool repeatable = true, runnable = true;
    std::vector<std::unique_ptr<void, void (*)(void *)>> arrays;
    std::vector<std::pair<uint8_t *, size_t>>
        numbers; // the bytes of the arrays that hold no pointer
};

struct Operator {
    // `others` counts the tensors and the run's parameters. The descriptor and the stream make two.
    bool takes_workspace(size_t others) const { return run.arity > others + 2; }
    // How many of the first tensors have no descriptor. The handle and the result make two.
    size_t undescribed(size_t tensors, size_t parameters) const {
        return tensors + parameters + 2 - create.arity;
    }

    const char *name, *name_in_messages;
    Function create, run;
    void (*recipe)(Call &);
};

inline std::vector<Operator> operators;

inline bool add_operator(const Operator &op) {
    operators.push_back(op);
    return true;
}

#define FUZZ_WITH_MESSAGES_OF(name, Name, recipe)                                                  \
    inline const bool added##Name =                                                                \
        add_operator({#Name, name, infiniopCreate##Name##Descriptor, infiniop##Name, recipe})
#define FUZZ(Name, recipe) FUZZ_WITH_MESSAGES_OF(#Name, Name, recipe)

} // namespace fuzz
