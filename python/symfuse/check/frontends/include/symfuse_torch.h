// A stand-in for PyTorch's C++ API, which takes nvcc seconds where the real headers take minutes. A tensor is a
// handle, and each operator is passed by name to the checker, which asks PyTorch in Python what it does.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <optional>
#include <sstream>
#include <stdexcept>

#include <cublas_v2.h>
#include "symfuse_host.h"
#include "symfuse_operators.h"

namespace c10 {

template <class Storage>
struct alignas(2) NarrowFloat {
  Storage x;
  NarrowFloat() = default;
  __host__ __device__ NarrowFloat(Storage value) : x(value) {}
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  __host__ __device__ NarrowFloat(T value) : x(static_cast<float>(value)) {}
  __host__ __device__ operator float() const { return static_cast<float>(x); }
  __host__ __device__ explicit operator Storage() const { return x; }
  __host__ __device__ NarrowFloat& operator+=(float other) { return *this = *this + other; }
  __host__ __device__ NarrowFloat& operator-=(float other) { return *this = *this - other; }
  __host__ __device__ NarrowFloat& operator*=(float other) { return *this = *this * other; }
  __host__ __device__ NarrowFloat& operator/=(float other) { return *this = *this / other; }
};
using Half = NarrowFloat<__half>;
using BFloat16 = NarrowFloat<__nv_bfloat16>;
using std::nullopt;
using std::optional;

// In the order of DTYPES in operators.py.
enum class ScalarType { Byte, Char, Short, Int, Long, Half, Float, Double, Bool, BFloat16 };
constexpr auto kByte = ScalarType::Byte, kUInt8 = kByte, kChar = ScalarType::Char, kInt8 = kChar,
               kShort = ScalarType::Short, kInt16 = kShort, kInt = ScalarType::Int, kInt32 = kInt,
               kLong = ScalarType::Long, kInt64 = kLong, kHalf = ScalarType::Half, kFloat16 = kHalf,
               kFloat = ScalarType::Float, kFloat32 = kFloat, kDouble = ScalarType::Double, kFloat64 = kDouble,
               kBool = ScalarType::Bool, kBFloat16 = ScalarType::BFloat16;
inline std::ostream& operator<<(std::ostream& out, ScalarType type) { return out << "dtype " << int(type); }

template <class T>
constexpr ScalarType scalar_type_of() {
  using std::is_same_v;
  return is_same_v<T, float> ? kFloat : is_same_v<T, double> ? kDouble : is_same_v<T, Half> ? kHalf
       : is_same_v<T, BFloat16> ? kBFloat16 : is_same_v<T, bool> ? kBool : is_same_v<T, uint8_t> ? kByte
       : sizeof(T) == 1 ? kChar : sizeof(T) == 2 ? kShort : sizeof(T) == 4 ? kInt : kLong;
}

enum class DeviceType { CPU, CUDA };
constexpr auto kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;
enum class MemoryFormat { Contiguous };

struct Device {
  DeviceType kind;
  Device(DeviceType kind, int = 0) : kind(kind) {}
  Device(const char* name) : kind(name[1] == 'p' ? kCPU : kCUDA) {}
  DeviceType type() const { return kind; }
  bool is_cuda() const { return kind == kCUDA; }
  bool is_cpu() const { return kind == kCPU; }
  int index() const { return 0; }
  bool operator==(Device other) const { return kind == other.kind; }
  bool operator!=(Device other) const { return kind != other.kind; }
};
inline std::ostream& operator<<(std::ostream& out, Device) { return out << "cuda:0"; }

struct IntArrayRef : std::vector<int64_t> {
  using std::vector<int64_t>::vector;
  IntArrayRef() = default;
  IntArrayRef(const std::vector<int64_t>& sizes) : std::vector<int64_t>(sizes) {}
  IntArrayRef(int64_t size) : std::vector<int64_t>{size} {}
  IntArrayRef slice(size_t start, size_t count) const { return std::vector<int64_t>(begin() + start, begin() + start + count); }
  IntArrayRef slice(size_t start) const { return slice(start, size() - start); }
  std::vector<int64_t> vec() const { return *this; }
  bool equals(const IntArrayRef& other) const { return *this == other; }
};
inline std::ostream& operator<<(std::ostream& out, const IntArrayRef& sizes) {
  for (int64_t size : sizes) out << size << ' ';
  return out;
}

struct TensorOptions {
  optional<ScalarType> type;
  TensorOptions() = default;
  TensorOptions(ScalarType type) : type(type) {}
  TensorOptions(Device) {}
  TensorOptions(DeviceType) {}
  TensorOptions dtype(ScalarType other) const { return other; }
  ScalarType dtype() const { return type.value_or(kFloat); }
  TensorOptions device(Device, int = 0) const { return *this; }
  Device device() const { return kCUDA; }
  TensorOptions requires_grad(bool) const { return *this; }
  TensorOptions memory_format(MemoryFormat) const { return *this; }
};

}  // namespace c10

namespace at {
using namespace c10;
struct Tensor;

// One argument of an operator, as JSON. A braced list is a list of integers or of tensors.
struct Value {
  std::string json;
  Value() : json("null") {}
  Value(std::nullopt_t) : Value() {}
  Value(const Tensor& tensor);
  Value(ScalarType type) : json("{\"dtype\":" + std::to_string(int(type)) + "}") {}
  Value(TensorOptions options) : json(options.type ? Value(*options.type).json : "{}") {}
  Value(Device) : json("{}") {}
  Value(DeviceType) : json("{}") {}
  Value(MemoryFormat) : json("{}") {}
  Value(const char* text) : json("{\"text\":" + symfuse::hex(text, std::string(text).size()) + "}") {}
  Value(const std::string& text) : Value(text.c_str()) {}
  template <class... Items>
  Value(const std::tuple<Items...>& items)
      : json("{\"tuple\":" + std::apply([](auto&... each) { return Value(std::vector<Value>{each...}); }, items).json + "}") {}
  Value(std::initializer_list<Value> items) : json("[" + join(items) + "]") {}
  template <class T>
  Value(const std::vector<T>& items) : json("[" + join(items) + "]") {}
  template <class T>
  Value(const optional<T>& item) : json(item ? Value(*item).json : "null") {}
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Value(T number) {
    if constexpr (std::is_floating_point_v<T>) {
      json = "{\"float\":" + symfuse::hex(&number, sizeof number) + "}";
    } else {
      json = std::is_same_v<T, bool> ? (number ? "true" : "false") : std::to_string(int64_t(number));
    }
  }
  template <class Items>
  static std::string join(const Items& items) {
    std::string text;
    for (const auto& item : items) text += (text.empty() ? "" : ",") + Value(item).json;
    return text;
  }
};

template <class T>
struct DefaultPtrTraits {};
template <class T>
struct RestrictPtrTraits {};

template <class T, size_t Rank, class Index>
struct Accessor {
  T* elements;
  Index sizes[Rank], strides[Rank];
  __host__ __device__ Index size(int dimension) const { return sizes[dimension]; }
  __host__ __device__ Index stride(int dimension) const { return strides[dimension]; }
  __host__ __device__ T* data() const { return elements; }
  __host__ __device__ decltype(auto) operator[](Index position) const {
    if constexpr (Rank == 1) {
      return (elements[position * strides[0]]);
    } else {
      Accessor<T, Rank - 1, Index> inner{elements + position * strides[0]};
      for (size_t i = 1; i < Rank; ++i) inner.sizes[i - 1] = sizes[i], inner.strides[i - 1] = strides[i];
      return inner;
    }
  }
};
template <class T, size_t Rank, template <class> class = DefaultPtrTraits>
using PackedTensorAccessor32 = Accessor<T, Rank, int32_t>;
template <class T, size_t Rank, template <class> class = DefaultPtrTraits>
using PackedTensorAccessor64 = Accessor<T, Rank, int64_t>;

[[noreturn]] inline void fail(const std::string& message) {
  symfuse::ask("fail", symfuse::hex(message.data(), message.size()));
  std::abort();
}

template <class... Parts>
void check(bool holds, const char* condition, const Parts&... parts) {
  if (holds) return;
  std::ostringstream message;
  ((message << condition << " ") << ... << parts);
  fail(message.str());
}

#define SYMFUSE_ARGUMENTS \
  Value a = absent(), Value b = absent(), Value c = absent(), Value d = absent(), Value e = absent(), \
  Value f = absent(), Value g = absent(), Value h = absent(), Value i = absent()
#define SYMFUSE_PASSED a, b, c, d, e, f, g, h, i
inline Value absent() { return Value(MemoryFormat::Contiguous); }
std::vector<Tensor> invoke(const char* name, bool is_method, std::initializer_list<Value> arguments);

struct Tensor {
  int64_t handle = -1;
  ScalarType element = kFloat;
  IntArrayRef shape, steps;

  bool defined() const { return handle >= 0; }
  bool is_cuda() const { return true; }
  bool is_cpu() const { return false; }
  bool requires_grad() const { return false; }
  bool is_floating_point() const { return element == kHalf || element == kFloat || element == kDouble || element == kBFloat16; }
  Device device() const { return kCUDA; }
  int get_device() const { return 0; }
  ScalarType scalar_type() const { return element; }
  ScalarType dtype() const { return element; }
  TensorOptions options() const { return element; }
  int64_t element_size() const { return std::array{1, 1, 2, 4, 8, 2, 4, 8, 1, 2}[int(element)]; }
  int64_t itemsize() const { return element_size(); }
  int64_t nbytes() const { return numel() * element_size(); }
  bool is_same_size(const Tensor& other) const { return shape == other.shape; }
  int64_t dim() const { return shape.size(); }
  int64_t ndimension() const { return dim(); }
  const IntArrayRef& sizes() const { return shape; }
  const IntArrayRef& strides() const { return steps; }
  int64_t size(int64_t dimension) const { return shape.at(dimension < 0 ? dimension + dim() : dimension); }
  int64_t stride(int64_t dimension) const { return steps.at(dimension < 0 ? dimension + dim() : dimension); }
  int64_t numel() const {
    int64_t count = 1;
    for (int64_t size : shape) count *= size;
    return count;
  }
  bool is_contiguous(MemoryFormat = {}) const { return symfuse::ask("is_contiguous", std::to_string(handle))[0]; }

  struct Type {
    ScalarType element;
    bool is_cuda() const { return true; }
    ScalarType scalarType() const { return element; }
    operator ScalarType() const { return element; }
  };
  Type type() const { return {element}; }

  void* data_ptr() const { return reinterpret_cast<void*>(defined() ? symfuse::ask("address", std::to_string(handle))[0] : 0); }
  template <class T>
  T* data_ptr() const {
    check(scalar_type_of<std::remove_const_t<T>>() == element, "data_ptr asks for another type than the tensor has");
    return static_cast<T*>(data_ptr());
  }
  template <class T> T* data() const { return data_ptr<T>(); }
  template <class T> T* mutable_data_ptr() const { return data_ptr<T>(); }
  template <class T> const T* const_data_ptr() const { return data_ptr<T>(); }
  template <class T>
  T item() const {
    std::string kind = std::is_floating_point_v<T> ? ",true," : ",false,";
    auto answer = symfuse::ask("item", std::to_string(handle) + kind + std::to_string(sizeof(T)));
    if constexpr (std::is_floating_point_v<T>) return symfuse::float_in<T>(answer);
    else return static_cast<T>(answer[0]);
  }
  struct Item;
  Item item() const;

  template <class T, size_t Rank, class Index>
  Accessor<T, Rank, Index> packed() const {
    check(dim() == Rank, "an accessor has another rank than its tensor");
    Accessor<T, Rank, Index> accessor{data_ptr<T>()};
    for (size_t i = 0; i < Rank; ++i) accessor.sizes[i] = shape[i], accessor.strides[i] = steps[i];
    return accessor;
  }
  template <class T, size_t Rank, template <class> class = DefaultPtrTraits>
  auto packed_accessor32() const { return packed<T, Rank, int32_t>(); }
  template <class T, size_t Rank, template <class> class = DefaultPtrTraits>
  auto packed_accessor64() const { return packed<T, Rank, int64_t>(); }

#define SYMFUSE_METHOD(name) \
  Tensor name(SYMFUSE_ARGUMENTS) const { return invoke(#name, true, {*this, SYMFUSE_PASSED})[0]; }
  SYMFUSE_OPERATORS(SYMFUSE_METHOD)
  SYMFUSE_METHODS(SYMFUSE_METHOD)
  Tensor operator[](int64_t position) const { return select(0, position); }
  Tensor operator-() const { return neg(); }

  Tensor max() const { return invoke("max", true, {*this})[0]; }
  Tensor min() const { return invoke("min", true, {*this})[0]; }
  Tensor toType(ScalarType type) const { return to(type); }
#define SYMFUSE_EXTREME(name) \
  std::tuple<Tensor, Tensor> name(int64_t dimension, bool keep = false) const { \
    auto found = invoke(#name, true, {*this, dimension, keep}); \
    return {found[0], found[1]}; \
  }
  SYMFUSE_EXTREME(max)
  SYMFUSE_EXTREME(min)
#define SYMFUSE_PARTS(name) \
  std::vector<Tensor> name(SYMFUSE_ARGUMENTS) const { return invoke(#name, true, {*this, SYMFUSE_PASSED}); }
  SYMFUSE_SPLITS(SYMFUSE_PARTS)
};
using TensorList = std::vector<Tensor>;

struct Tensor::Item {
  Tensor tensor;
  template <class T> T to() const { return tensor.item<T>(); }
  float toFloat() const { return to<float>(); }
  double toDouble() const { return to<double>(); }
  int toInt() const { return to<int>(); }
  int64_t toLong() const { return to<int64_t>(); }
};
inline Tensor::Item Tensor::item() const { return {*this}; }

inline Value::Value(const Tensor& tensor)
    : json(tensor.defined() ? "{\"tensor\":" + std::to_string(tensor.handle) + "}" : "null") {}

// An answer lists tensors, each as: handle, type, rank, sizes, strides.
inline std::vector<Tensor> tensors_in(const std::vector<int64_t>& answer) {
  std::vector<Tensor> tensors;
  for (auto at = answer.begin(); at != answer.end(); at += 3 + 2 * at[2]) {
    std::vector<int64_t> sizes(at + 3, at + 3 + at[2]), strides(at + 3 + at[2], at + 3 + 2 * at[2]);
    tensors.push_back({at[0], ScalarType(at[1]), sizes, strides});
  }
  return tensors;
}

inline std::vector<Tensor> invoke(const char* name, bool is_method, std::initializer_list<Value> arguments) {
  std::string head = std::string("\"") + name + (is_method ? "\",true," : "\",false,");
  return tensors_in(symfuse::ask("operator", head + Value::join(arguments)));
}

// The first parameter is no Value, so that these never compete with exp(float) and its kin.
#define SYMFUSE_FUNCTION(name) \
  inline Tensor name(const Tensor& self, SYMFUSE_ARGUMENTS) { return invoke(#name, false, {self, SYMFUSE_PASSED})[0]; }
#define SYMFUSE_FACTORY(name) \
  inline Tensor name(SYMFUSE_ARGUMENTS) { return invoke(#name, false, {SYMFUSE_PASSED})[0]; }
SYMFUSE_OPERATORS(SYMFUSE_FUNCTION)
SYMFUSE_FUNCTIONS(SYMFUSE_FUNCTION)
SYMFUSE_FACTORIES(SYMFUSE_FACTORY)
#define SYMFUSE_SPLIT(name) \
  inline std::vector<Tensor> name(const Tensor& self, SYMFUSE_ARGUMENTS) { return self.name(SYMFUSE_PASSED); }
SYMFUSE_SPLITS(SYMFUSE_SPLIT)
#define SYMFUSE_EXTREMES(name) \
  inline Tensor name(const Tensor& a) { return a.name(); } \
  inline Tensor name(const Tensor& a, const Tensor& b) { return a.name##imum(b); } \
  inline auto name(const Tensor& a, int64_t dimension, bool keep = false) { return a.name(dimension, keep); }
SYMFUSE_EXTREMES(max)
SYMFUSE_EXTREMES(min)

#define SYMFUSE_INFIX(sign, name) \
  inline Tensor operator sign(const Tensor& a, const Tensor& b) { return invoke("__" #name "__", true, {a, b})[0]; } \
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>> \
  Tensor operator sign(const Tensor& a, T b) { return invoke("__" #name "__", true, {a, b})[0]; } \
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>> \
  Tensor operator sign(T a, const Tensor& b) { return invoke("__r" #name "__", true, {b, a})[0]; } \
  inline Tensor operator sign##=(const Tensor& a, Value b) { return invoke("__i" #name "__", true, {a, b})[0]; }
SYMFUSE_INFIX(+, add)
SYMFUSE_INFIX(-, sub)
SYMFUSE_INFIX(*, mul)
SYMFUSE_INFIX(/, truediv)
#define SYMFUSE_COMPARISON(sign, name) \
  inline Tensor operator sign(const Tensor& a, Value b) { return a.name(b); }
SYMFUSE_COMPARISON(<, lt)
SYMFUSE_COMPARISON(<=, le)
SYMFUSE_COMPARISON(>, gt)
SYMFUSE_COMPARISON(>=, ge)
SYMFUSE_COMPARISON(==, eq)
SYMFUSE_COMPARISON(!=, ne)

inline TensorOptions dtype(ScalarType type) { return type; }
inline TensorOptions device(Device device) { return device; }
inline Device device_of(const Tensor& tensor) { return tensor.device(); }
struct NoGradGuard {};
template <class T, bool>
using acc_type = std::conditional_t<sizeof(T) == 2 && !std::is_integral_v<T>, float, T>;

}  // namespace at

namespace c10::cuda {
struct CUDAStream {
  cudaStream_t stream() const { return nullptr; }
  operator cudaStream_t() const { return nullptr; }
};
inline CUDAStream getCurrentCUDAStream(int = 0) { return {}; }
inline CUDAStream getDefaultCUDAStream(int = 0) { return {}; }
struct CUDAGuard {
  template <class T>
  CUDAGuard(const T&) {}
};
using OptionalCUDAGuard = CUDAGuard;
inline cublasHandle_t getCurrentCUDABlasHandle() {
  static cublasHandle_t handle;
  return handle || cublasCreate(&handle), handle;
}
inline cudaDeviceProp* getCurrentDeviceProperties() {
  static cudaDeviceProp properties;
  return cudaGetDeviceProperties(&properties, 0), &properties;
}
}  // namespace c10::cuda

namespace torch {
using namespace at;
using Dtype = ScalarType;
}  // namespace torch

namespace pybind11 {
struct none {};

// A parameter's name, and its default if it has one.
struct arg {
  std::string json;
  arg(const char* name) : json(at::Value(name).json) {}
  arg& operator=(none) { return json += ",null", *this; }
  arg& operator=(const at::Value& value) { return json += "," + value.json, *this; }
  template <class T>
  arg& operator=(const T& value) { return *this = at::Value(value); }
};

struct module_ {
  std::vector<std::function<void()>> functions;
  std::string declarations, documentation;
  std::string& doc() { return documentation; }
  static std::string spelled(const arg& parameter) { return ",[" + parameter.json + "]"; }
  template <class T>
  static std::string spelled(const T&) { return ""; }
  template <class Function, class... Extras>
  module_& def(const char* name, Function function, const Extras&... extras) {
    declarations += (functions.empty() ? "[" : ",[") + symfuse::hex(name, std::string(name).size());
    ((declarations += spelled(extras)), ...);
    return declarations += "]", functions.emplace_back([=] { symfuse::call(+function); }), *this;
  }
  void call_chosen() { functions.at(symfuse::ask("choose", declarations)[0])(); }
};
using module = module_;
}  // namespace pybind11
namespace py = pybind11;

namespace symfuse {
template <>
inline constexpr bool is_tensor<at::Tensor> = true;
template <>
struct Supply<at::Tensor> {
  static at::Tensor next() { return at::tensors_in(ask("tensor"))[0]; }
};
template <>
struct Supply<at::IntArrayRef> : Supply<std::vector<int64_t>> {};
template <>
struct Supply<at::ScalarType> {
  static at::ScalarType next() { return at::ScalarType(ask("dtype")[0]); }
};
template <class T>
struct Deliver<T, std::enable_if_t<std::is_constructible_v<at::Value, T>>> {
  static std::string json(const T& result) { return at::Value(result).json; }
};
}  // namespace symfuse

void symfuse_bind(pybind11::module_&);
#define PYBIND11_MODULE(name, variable) void symfuse_bind(pybind11::module_& variable)
#define TORCH_CHECK(condition, ...) ::at::check(bool(condition), #condition, ##__VA_ARGS__)
#define TORCH_INTERNAL_ASSERT TORCH_CHECK
#define AT_ASSERTM TORCH_CHECK
#define AT_ASSERT TORCH_CHECK
#define AT_ERROR(...) ::at::check(false, "", __VA_ARGS__)
#define AT_CUDA_CHECK(status) static_cast<void>(status)
#define TORCH_CUDABLAS_CHECK(status) static_cast<void>(status)
#define C10_CUDA_CHECK(status) static_cast<void>(status)
#define C10_CUDA_KERNEL_LAUNCH_CHECK()

#define SYMFUSE_CASE(type, ...) \
  if (dispatched == ::c10::scalar_type_of<type>()) { \
    using scalar_t = type; \
    return __VA_ARGS__(); \
  }
#define SYMFUSE_DISPATCH(given, name, cases) \
  [&] { \
    const ::c10::ScalarType dispatched = given; \
    cases ::at::fail(std::string(name) + " is not implemented for the tensor's type"); \
  }()
#define SYMFUSE_FLOATS(...) SYMFUSE_CASE(float, __VA_ARGS__) SYMFUSE_CASE(double, __VA_ARGS__)
#define SYMFUSE_NARROW(extra, ...) \
  { \
    using narrow_t = std::conditional_t<extra == ::c10::kHalf, ::c10::Half, ::c10::BFloat16>; \
    SYMFUSE_CASE(narrow_t, __VA_ARGS__) \
  }
#define AT_DISPATCH_FLOATING_TYPES(type, name, ...) SYMFUSE_DISPATCH(type, name, SYMFUSE_FLOATS(__VA_ARGS__))
#define AT_DISPATCH_ALL_TYPES(type, name, ...) \
  SYMFUSE_DISPATCH(type, name, SYMFUSE_FLOATS(__VA_ARGS__) SYMFUSE_CASE(int32_t, __VA_ARGS__) SYMFUSE_CASE(int64_t, __VA_ARGS__))
#define AT_DISPATCH_INTEGRAL_TYPES(type, name, ...) \
  SYMFUSE_DISPATCH(type, name, SYMFUSE_CASE(int32_t, __VA_ARGS__) SYMFUSE_CASE(int64_t, __VA_ARGS__))
#define AT_DISPATCH_REDUCED_FLOATING_TYPES(type, name, ...) \
  SYMFUSE_DISPATCH(type, name, SYMFUSE_CASE(::c10::Half, __VA_ARGS__) SYMFUSE_CASE(::c10::BFloat16, __VA_ARGS__))
#define AT_DISPATCH_FLOATING_TYPES_AND(extra, type, name, ...) \
  SYMFUSE_DISPATCH(type, name, SYMFUSE_FLOATS(__VA_ARGS__) SYMFUSE_NARROW(extra, __VA_ARGS__))
#define AT_DISPATCH_FLOATING_TYPES_AND2(first, second, type, name, ...) \
  SYMFUSE_DISPATCH(type, name, SYMFUSE_FLOATS(__VA_ARGS__) SYMFUSE_NARROW(first, __VA_ARGS__) SYMFUSE_NARROW(second, __VA_ARGS__))
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(type, name, ...) \
  AT_DISPATCH_FLOATING_TYPES_AND(::c10::kHalf, type, name, __VA_ARGS__)
