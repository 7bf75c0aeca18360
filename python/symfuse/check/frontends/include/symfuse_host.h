// Runs a file's host code with no GPU. Each request goes to the checker as a line of JSON, and is answered with
// a line of integers. Device pointers are made-up addresses, which the checker's interpreter understands.
#pragma once
#include <driver_types.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

namespace symfuse {

std::vector<int64_t> ask(const std::string& request, const std::string& arguments = "");
std::string hex(const void* data, size_t size);
[[noreturn]] void missing(const char* symbol);
// From now on, an invalid floating-point operation means that the host code has computed with a marker.
void watch_markers();

// A number from the checker: the bits of a double, or those of a marker for a number that depends on data.
template <class T>
T float_in(const std::vector<int64_t>& answer) {
  T marker;
  double value;
  __builtin_memcpy(&marker, &answer[0], std::min(sizeof marker, sizeof value));
  __builtin_memcpy(&value, &answer[0], sizeof value);
  if (!answer[1]) return value;
  watch_markers();
  return marker;
}

template <class T>
constexpr bool is_tensor = false;

// Supplies the next argument of the entry point. torch/extension.h adds tensors.
template <class T, class = void>
struct Supply {
  static T next() {
    if constexpr (std::is_pointer_v<T> && !std::is_same_v<T, cudaStream_t>) {
      return reinterpret_cast<T>(ask("pointer")[0]);
    } else if constexpr (std::is_floating_point_v<T>) {
      return float_in<T>(ask("float", std::to_string(sizeof(T))));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      return static_cast<T>(ask("integer")[0]);
    } else if constexpr (std::is_same_v<T, std::string>) {
      auto letters = ask("text");
      return T(letters.begin(), letters.end());
    } else {
      if (!std::is_same_v<T, cudaStream_t>) ask("refuse");
      return T{};
    }
  }
};

template <class T>
struct Supply<std::vector<T>> {
  static std::vector<T> next() {
    std::vector<T> items;
    for (auto count = ask("list", is_tensor<T> ? "true,-1" : "false,-1")[0]; count--;) items.push_back(Supply<T>::next());
    return items;
  }
};

template <class T, size_t Length>
struct Supply<std::array<T, Length>> {
  static std::array<T, Length> next() {
    std::array<T, Length> items;
    ask("list", "false," + std::to_string(Length));
    for (T& item : items) item = Supply<T>::next();
    return items;
  }
};

template <class... Items>
struct Supply<std::tuple<Items...>> {
  static std::tuple<Items...> next() {
    ask("list", "false," + std::to_string(sizeof...(Items)));
    return std::tuple<Items...>{Supply<Items>::next()...};
  }
};

template <class First, class Second>
struct Supply<std::pair<First, Second>> {
  static std::pair<First, Second> next() {
    return std::make_from_tuple<std::pair<First, Second>>(Supply<std::tuple<First, Second>>::next());
  }
};

template <class T>
struct Supply<std::optional<T>> {
  static std::optional<T> next() {
    if (!ask("optional", is_tensor<T> ? "true" : "false")[0]) return std::nullopt;
    return Supply<T>::next();
  }
};

// Spells the entry point's result. torch/extension.h adds all that an operator can take.
template <class T, class = void>
struct Deliver {
  static std::string json(const T&) { return "null"; }
};

template <class Result, class... Parameters>
void call(Result (*entry)(Parameters...)) {
  std::tuple<std::decay_t<Parameters>...> arguments{Supply<std::decay_t<Parameters>>::next()...};
  if constexpr (std::is_void_v<Result>) {
    std::apply(entry, arguments);
    ask("return");
  } else {
    ask("return", Deliver<std::decay_t<Result>>::json(std::apply(entry, arguments)));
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
