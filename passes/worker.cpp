#include "worker.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "symbols.h"

namespace symfuse {
namespace {

using Strings = std::vector<std::string>;

constexpr const char *kAdvice = "; set SYMFUSE_PYTHON to the Python that has symfuse";

Strings workerCommand() {
  const char *python = std::getenv("SYMFUSE_PYTHON");
  if (!python || !*python) {
    // Whatever the scheme (venv, system, --user), the installer wrote its own interpreter into this
    // script, in the `bin` beside the `lib` that holds the plugin.
    for (auto folder = pluginFolder(); folder.has_relative_path(); folder = folder.parent_path()) {
      std::string script = folder / "bin" / "symfuse-worker";
      if (access(script.c_str(), X_OK) == 0)
        return {script};
    }
    python = "python3";
  }
  return {python, "-P", "-m", "symfuse.passes.supervisor"};
}

// The order of a set of strings follows the hash seed, and no result may follow chance.
Strings workerEnvironment() {
  constexpr std::string_view seed = "PYTHONHASHSEED=";
  Strings environment{std::string(seed) + "0"};
  for (char **entry = environ; *entry; ++entry)
    if (std::strncmp(*entry, seed.data(), seed.size()))
      environment.emplace_back(*entry);
  return environment;
}

std::vector<char *> nullTerminated(Strings &strings) {
  std::vector<char *> pointers;
  for (std::string &string : strings)
    pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Worker::Worker() {
  Strings command = workerCommand(), environment = workerEnvironment();
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
    throw std::runtime_error(std::string("cannot connect to a Python worker: ") + std::strerror(errno));

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
  // The tool's standard output may be the compiled module, which a stray print() must not corrupt.
  posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  int error = posix_spawnp(&process, command[0].c_str(), &files, nullptr, nullTerminated(command).data(),
                           nullTerminated(environment).data());
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  if (error) {
    close(ends[0]);
    throw std::runtime_error("cannot start " + command[0] + ": " + std::strerror(error) + kAdvice);
  }
  channel = ends[0];
}

Worker::~Worker() { stop(); }

void Worker::send(std::string_view field) {
  uint64_t size = field.size();
  write(reinterpret_cast<const char *>(&size), sizeof size);
  write(field.data(), size);
}

std::string Worker::receive() {
  uint64_t size = 0;
  read(reinterpret_cast<char *>(&size), sizeof size);
  std::string field(size, '\0');
  read(field.data(), size);
  return field;
}

void Worker::write(const char *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count = ::send(channel, data + done, size - done, MSG_NOSIGNAL);
    if (count > 0)
      done += count;
    else if (errno != EINTR)
      reportDeath();
  }
}

void Worker::read(char *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count = recv(channel, data + done, size - done, 0);
    if (count > 0)
      done += count;
    else if (count == 0 || errno != EINTR)
      reportDeath();
  }
}

// Hanging up is the signal to stop, so the worker also stops when this process is killed.
int Worker::stop() {
  int status = 0;
  if (channel >= 0) {
    close(channel);
    channel = -1;
    while (waitpid(process, &status, 0) < 0 && errno == EINTR) {
    }
  }
  return status;
}

void Worker::reportDeath() {
  int status = stop();
  // The supervisor passes on the signal that ended the worker as a shell would.
  int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
  if (signal > 0)
    throw std::runtime_error("the Python worker died of signal " + std::to_string(signal) + " (" +
                             strsignal(signal) + ")");
  throw std::runtime_error("the Python worker exited with status " + std::to_string(WEXITSTATUS(status)) +
                           kAdvice);
}

}  // namespace symfuse
