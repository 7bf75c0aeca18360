// Calls a C++ function with arguments that lie in flat buffers, and puts back what it changes or returns.
#include <chrono>
#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace bridge {

struct Slot {
  char *data;
  long shape[4];
};

template <class T> void read(T &value, char *&data, const long *) {
  std::memcpy(&value, data, sizeof value);
  data += sizeof value;
}
template <class T> void read(T *&value, char *&data, const long *) { value = (T *)data; }
template <class T> void read(std::vector<T> &value, char *&data, const long *shape) {
  value.resize(*shape);
  for (T &each : value) read(each, data, shape + 1);
}

template <class T> void write(const T &value, std::vector<char> &bytes, long *) {
  bytes.insert(bytes.end(), (const char *)&value, (const char *)(&value + 1));
}
template <class T> void write(const std::vector<T> &value, std::vector<char> &bytes, long *shape) {
  *shape = value.size();
  for (const T &each : value) write(each, bytes, shape + 1);
}

template <class Parameter, class T> void put_back(const T &value, Slot slot) {
  if constexpr (std::is_same_v<Parameter, T &>) {
    std::vector<char> bytes;
    write(value, bytes, slot.shape);
    if (!bytes.empty()) std::memcpy(slot.data, bytes.data(), bytes.size());
  }
}

using Clock = std::chrono::steady_clock;

// Returns the seconds that the function itself took.
template <class Result, class... Parameters, std::size_t... N>
double call(Result (*function)(Parameters...), Slot *slots, std::index_sequence<N...>) {
  static std::vector<char> returned;
  std::tuple<std::decay_t<Parameters>...> arguments;
  char *cursor;
  (read(std::get<N>(arguments), cursor = slots[N].data, slots[N].shape), ...);
  Clock::time_point start = Clock::now(), stop;
  if constexpr (std::is_void_v<Result>) {
    function(std::forward<Parameters>(std::get<N>(arguments))...);
    stop = Clock::now();
  } else {
    Result result = function(std::forward<Parameters>(std::get<N>(arguments))...);
    stop = Clock::now();
    returned.clear();
    write(result, returned, slots[sizeof...(N)].shape);
    slots[sizeof...(N)].data = returned.data();
  }
  (put_back<Parameters>(std::get<N>(arguments), slots[N]), ...);
  return std::chrono::duration<double>(stop - start).count();
}

template <class Result, class... Parameters> double call(Result (*function)(Parameters...), Slot *slots) {
  return call(function, slots, std::index_sequence_for<Parameters...>());
}

} // namespace bridge

#define BRIDGE(name) \
  extern "C" double bridge_##name(bridge::Slot *slots) { return bridge::call(name, slots); }
