// The entries of one extension. The linker drops all others.
namespace parity {
struct Value;
class Call;
}  // namespace parity

extern "C" {
parity::Value parity_whole_eaef390e36c1(parity::Call&);

extern const char* const parity_entry_symbols[] = {
    "parity_whole_eaef390e36c1",
    nullptr};
extern parity::Value (*const parity_entry_functions[])(parity::Call&) = {
    parity_whole_eaef390e36c1,
    nullptr};
}
