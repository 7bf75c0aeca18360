#include "symbols.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <stdexcept>

namespace symfuse {
namespace {

void *compilerLibrary() {
  static void *library = dlopen("libIREECompiler.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!library)
    throw std::runtime_error("unsupported IREE build: this process has not loaded libIREECompiler.so");
  return library;
}

const link_map &compilerImage() {
  link_map *image = nullptr;
  dlinfo(compilerLibrary(), RTLD_DI_LINKMAP, &image);
  return *image;
}

[[noreturn]] void unsupported(const std::string &symbol) {
  throw std::runtime_error("unsupported IREE build: " + std::string(compilerImage().l_name) + " has no " +
                           symbol + "; symfuse needs the iree-base-compiler 3.14 wheel");
}

class MappedFile {
public:
  explicit MappedFile(const char *path) : size(std::filesystem::file_size(path)) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (start == MAP_FAILED)
      throw std::runtime_error(std::string("cannot read ") + path);
  }
  MappedFile(const MappedFile &) = delete;
  ~MappedFile() { munmap(start, size); }

  template <typename T> const T *at(size_t offset) const {
    return reinterpret_cast<const T *>(static_cast<const char *>(start) + offset);
  }

private:
  size_t size;
  void *start;
};

}  // namespace

void *exportedFunction(const std::string &name) {
  if (void *function = dlsym(compilerLibrary(), name.c_str()))
    return function;
  unsupported(name);
}

void *hiddenFunction(const char *mangledName) {
  const link_map &image = compilerImage();
  MappedFile file(image.l_name);
  const auto *header = file.at<Elf64_Ehdr>(0);
  const auto *sections = file.at<Elf64_Shdr>(header->e_shoff);
  for (const auto *table = sections; table != sections + header->e_shnum; ++table) {
    if (table->sh_type != SHT_SYMTAB)
      continue;
    const char *names = file.at<char>(sections[table->sh_link].sh_offset);
    const auto *end = file.at<Elf64_Sym>(table->sh_offset + table->sh_size);
    for (const auto *symbol = file.at<Elf64_Sym>(table->sh_offset); symbol != end; ++symbol) {
      if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || std::strcmp(names + symbol->st_name, mangledName))
        continue;
      // An upgrade may have replaced the file since it was loaded: its code must be the code in memory.
      const Elf64_Shdr &code = sections[symbol->st_shndx];
      void *loaded = reinterpret_cast<void *>(image.l_addr + symbol->st_value);
      if (!std::memcmp(loaded, file.at<char>(code.sh_offset + symbol->st_value - code.sh_addr),
                       symbol->st_size))
        return loaded;
    }
  }
  unsupported(mangledName);
}

std::filesystem::path pluginFolder() {
  Dl_info plugin;
  dladdr(reinterpret_cast<void *>(&pluginFolder), &plugin);
  return std::filesystem::weakly_canonical(std::filesystem::absolute(plugin.dli_fname)).parent_path();
}

}  // namespace symfuse
