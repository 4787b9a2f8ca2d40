// rename_symbols FROM TO: copies a shared library, with the namespaces `caf` and `fmt` under other names.
//
// The dynamic linker has one table of symbols for a process, so a host's own CAF would otherwise take the
// place of the one that libtroupe.so was built with. Only the dynamic string table changes, and each new name
// has the length and the GNU hash (h * 33 + c) of the old, so no other table does.

#include <fstream>
#include <iostream>
#include <sstream>
#include <string>

#include <elf.h>

namespace {

template <class T>
T read_at(const std::string& file, size_t offset) {
  T value{};
  if (file.copy(reinterpret_cast<char*>(&value), sizeof value, offset) != sizeof value)
    throw std::runtime_error("it is cut short");
  return value;
}

void rename_in(std::string& file, const Elf64_Shdr& strings) {
  for (const auto& [from, to] : {std::pair<std::string, std::string>{"3caf", "3cbE"},
                                 {"3fmt", "3fnS"},
                                 {"libcaf_", "libcbE_"},
                                 {"libfmt.", "libfnS."}}) {
    for (size_t at = strings.sh_offset; (at = file.find(from, at)) < strings.sh_offset + strings.sh_size;)
      file.replace(at, from.size(), to);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: rename_symbols FROM TO");
  std::ostringstream bytes;
  bytes << std::ifstream(argv[1], std::ios::binary).rdbuf();
  std::string file = bytes.str();
  const auto head = read_at<Elf64_Ehdr>(file, 0);
  if (!file.starts_with(ELFMAG) || head.e_ident[EI_CLASS] != ELFCLASS64)
    throw std::runtime_error("it is no 64-bit ELF file");
  const auto section = [&](size_t index) {
    return read_at<Elf64_Shdr>(file, head.e_shoff + index * head.e_shentsize);
  };
  bool has_gnu_hash = false;
  for (size_t i = 0; i < head.e_shnum; ++i) {
    if (section(i).sh_type == SHT_DYNSYM) rename_in(file, section(section(i).sh_link));
    has_gnu_hash = has_gnu_hash || section(i).sh_type == SHT_GNU_HASH;
  }
  if (!has_gnu_hash) throw std::runtime_error("it has no GNU hash table");
  if (!(std::ofstream(argv[2], std::ios::binary) << file << std::flush))
    throw std::runtime_error("cannot write the copy");
} catch (const std::exception& error) {
  std::cerr << "cannot rename the symbols of " << (argc > 1 ? argv[1] : "a library") << ": " << error.what()
            << '\n';
  return 1;
}
