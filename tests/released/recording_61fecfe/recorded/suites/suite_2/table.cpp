// The entries of one extension. The linker drops all others.
namespace parity {
struct Value;
class Call;
}  // namespace parity

extern "C" {
parity::Value parity_doomed_e874343f44c9(parity::Call&);
parity::Value parity_root_0168cabdc2f0(parity::Call&);
parity::Value parity_scale_addb1871560b(parity::Call&);
parity::Value parity_whole_5ec22bdace27(parity::Call&);

extern const char* const parity_entry_symbols[] = {
    "parity_doomed_e874343f44c9",
    "parity_root_0168cabdc2f0",
    "parity_scale_addb1871560b",
    "parity_whole_5ec22bdace27",
    nullptr};
extern parity::Value (*const parity_entry_functions[])(parity::Call&) = {
    parity_doomed_e874343f44c9,
    parity_root_0168cabdc2f0,
    parity_scale_addb1871560b,
    parity_whole_5ec22bdace27,
    nullptr};
}
