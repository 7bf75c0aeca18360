// Arithmetic of the host on a number from item(), which is a signalling NaN here: see scalars.py. On x86-64 each
// such instruction traps, and the checker gives a new marker for its result. Elsewhere it only raises a flag.
#if defined(__x86_64__)
#include <signal.h>
#include <ucontext.h>
#include <xmmintrin.h>
#endif

namespace symfuse {

static bool has_markers;

// Writes the marker for the result of an operator, whose operands are given as bytes.
static void derive(const char* name, void* result, size_t result_size, size_t size, std::initializer_list<const void*> operands) {
  std::string text = "\"" + std::string(name) + "\"," + std::to_string(result_size);
  for (const void* operand : operands) text += ",{\"float\":" + hex(operand, size) + "}";
  std::memcpy(result, ask("arithmetic", text).data(), result_size);
}

#if defined(__x86_64__)
static const void* memory_operand(const unsigned char*& at, unsigned rex, const greg_t* registers) {
  static const int numbers[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  unsigned mode = *at >> 6, base = *at++ & 7;
  if (base == 4 && (*at++ != 0x24 || rex & 2)) ask("invalid");  // Of the indexed forms, only the stack's is read.
  bool is_relative = mode == 0 && base == 5;
  int32_t distance = mode == 1 ? static_cast<int8_t>(*at++) : 0;
  if (mode == 2 || is_relative) std::memcpy(&distance, at, 4), at += 4;
  return (is_relative ? at : reinterpret_cast<const unsigned char*>(registers[numbers[base | (rex & 1) << 3]])) + distance;
}

// The scalar instructions of SSE: F3 for a float or F2 for a double, perhaps REX, 0F, the opcode, and the operands.
static void emulate(int, siginfo_t*, void* context) {
  static const std::map<unsigned, const char*> names = {{0x51, "sqrt"}, {0x58, "add"}, {0x59, "mul"},
                                                        {0x5A, "positive"}, {0x5C, "sub"}, {0x5E, "div"}};
  mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
  auto at = reinterpret_cast<const unsigned char*>(machine.gregs[REG_RIP]);
  unsigned prefix = *at++, rex = *at >> 4 == 4 ? *at++ : 0;
  if ((prefix != 0xF3 && prefix != 0xF2) || *at++ != 0x0F || !names.count(*at)) ask("invalid");
  unsigned opcode = *at++;
  size_t size = prefix == 0xF3 ? 4 : 8;
  void* target = &machine.fpregs->_xmm[(*at >> 3 & 7) | (rex & 4) << 1];
  const void* source = *at >> 6 == 3 ? &machine.fpregs->_xmm[(*at++ & 7) | (rex & 1) << 3] : memory_operand(at, rex, machine.gregs);
  if (opcode == 0x51 || opcode == 0x5A) derive(names.at(opcode), target, opcode == 0x5A ? 12 - size : size, size, {source});
  else derive(names.at(opcode), target, size, size, {target, source});
  machine.fpregs->mxcsr &= ~_MM_EXCEPT_INVALID;
  machine.gregs[REG_RIP] = reinterpret_cast<greg_t>(at);
}
#endif

void watch_markers() {
  if (has_markers) return;
  std::feclearexcept(FE_INVALID);
  has_markers = true;
#if defined(__x86_64__)
  struct sigaction action = {};
  action.sa_sigaction = emulate, action.sa_flags = SA_SIGINFO;
  sigaction(SIGFPE, &action, nullptr);
  _mm_setcsr(_mm_getcsr() & ~_MM_MASK_INVALID);
#endif
}

template <class T>
static bool is_marker(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return has_markers && (sizeof value == 4 ? bits >> 22 & 0x1FF : bits >> 51 & 0xFFF) == (sizeof value == 4 ? 0x1FE : 0xFFE) &&
         bits << (sizeof value == 4 ? 42 : 13);
}

}  // namespace symfuse

// The linker sends the host code's calls of these functions here: see program.py.
#define WRAP(function, name, T) \
  extern "C" T __real_##function(T); \
  extern "C" T __wrap_##function(T x) { \
    if (!symfuse::is_marker(x)) return __real_##function(x); \
    return symfuse::derive(#name, &x, sizeof x, sizeof x, {&x}), x; \
  }
#define WRAP_BOTH(name) WRAP(name, name, double) WRAP(name##f, name, float)
WRAP_BOTH(sqrt)
WRAP_BOTH(exp)
WRAP_BOTH(log)
