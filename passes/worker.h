// The Python process that runs passes for a native tool. python/symfuse/passes/worker.py is its other end.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace symfuse {

// Messages are sequences of fields: a 64-bit length, then that many bytes. Any failure throws.
class Worker {
public:
  Worker();
  Worker(const Worker &) = delete;
  ~Worker();

  void send(std::string_view field);
  std::string receive();

private:
  void write(const char *data, size_t size);
  void read(char *data, size_t size);
  int stop();
  [[noreturn]] void reportDeath();

  int channel = -1;
  pid_t process = 0;
};

}  // namespace symfuse
