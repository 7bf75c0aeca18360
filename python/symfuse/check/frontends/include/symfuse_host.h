// Runs a file's host code with no GPU. Each request goes to the checker as a line of JSON, and is answered with
// a line of integers. Device pointers are made-up addresses, which the checker's interpreter understands.
#pragma once
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

namespace symfuse {

std::vector<int64_t> ask(const std::string& request, const std::string& arguments = "");
std::string hex(const void* data, size_t size);

// Supplies the next argument of the entry point. torch/extension.h adds tensors.
template <class T, class = void>
struct Supply {
  static T next() {
    if constexpr (std::is_pointer_v<T> && !std::is_same_v<T, cudaStream_t>) {
      return reinterpret_cast<T>(ask("pointer")[0]);
    } else if constexpr (std::is_floating_point_v<T>) {
      int64_t bits = ask("scalar", "true")[0];
      double value;
      __builtin_memcpy(&value, &bits, sizeof value);
      return value;
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(ask("scalar", "false")[0]);
    } else {
      if (!std::is_same_v<T, cudaStream_t>) ask("refuse");
      return T{};
    }
  }
};

// Reports the entry point's results.
template <class T>
struct Deliver {
  static void result(const T&) {}
};

template <class Result, class... Parameters>
void call(Result (*entry)(Parameters...)) {
  std::tuple<std::decay_t<Parameters>...> arguments{Supply<std::decay_t<Parameters>>::next()...};
  if constexpr (std::is_void_v<Result>) {
    std::apply(entry, arguments);
  } else {
    Deliver<Result>::result(std::apply(entry, arguments));
  }
}

inline void call_main(int (*entry)()) { entry(); }

template <class Arguments>
void call_main(int (*entry)(int, Arguments)) {
  char name[] = "program";
  char* arguments[] = {name, nullptr};
  entry(1, const_cast<Arguments>(arguments));
}

}  // namespace symfuse
