// The entries of one extension. The linker drops all others.
namespace parity {
struct Value;
class Call;
}  // namespace parity

extern "C" {
${declarations}

extern const char* const parity_entry_symbols[] = {
    ${names}
    nullptr};
extern parity::Value (*const parity_entry_functions[])(parity::Call&) = {
    ${functions}
    nullptr};
}
