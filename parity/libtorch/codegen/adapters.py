"""One entry for each torch.nn API, which takes its option values at run time."""

from parity.build.codegen.template import entry
from parity.core.model.case import Entry
from parity.libtorch.surface.api import CppApi, CppParameter, Options, Signature
from parity.libtorch.surface.spelling import TAKES_GRADIENTS

_NAMES = "using namespace torch;"


def argument(parameter: CppParameter) -> str:
    if parameter.is_options:
        return "options"
    if parameter.default is not None:
        return f'call.get<{parameter.type}>("{parameter.name}", {parameter.default})'
    if parameter.type == "Tensor":
        return f'call.tensor("{parameter.name}")'
    return f'call.get<{parameter.type}>("{parameter.name}")'


def _call(prefix: str, signature: Signature) -> str:
    arguments = [argument(parameter) for parameter in signature.parameters]
    if signature.name in TAKES_GRADIENTS:
        arguments[0] = f'parity::with_gradients(call, "{signature.parameters[0].name}")'
    listed = ", ".join(arguments)
    if len(arguments) > 2:
        listed = ",".join(f"\n      {each}" for each in arguments)
    text = f"{prefix}{signature.name}({listed})"
    return f"({text}, std::monostate())" if signature.is_void else text


def option_statements(options: Options | None) -> list[str]:
    if options is None:
        return []
    required = ", ".join(f"PARITY_OPTION({name})" for name in options.required)
    return [
        f"using Options = {options.type};",
        f"auto options = Options({required});",
        *(
            f'call.set("{name}", options.{name}());'
            for name in options.fields
            if name not in options.required
        ),
    ]


def _from_pretrained(api: CppApi) -> list[str]:
    made = f'{api.label}::from_pretrained(call.tensor("embeddings"), options)'
    body = [*option_statements(api.pretrained), f"return parity::keep(call, {made}.ptr());"]
    return ['if (call.is("from_pretrained")) {', *(f"  {line}" for line in body), "}"]


def _set_options(options: Options) -> list[str]:
    if not options.switches:
        return []
    body = [f'  call.set("{name}", module.options.{name}());' for name in options.switches]
    return ['if (call.is("set_options")) {', *body, "  return parity::Value();", "}"]


def adapter_entry(api: CppApi) -> Entry:
    prefix = "module." if api.is_module else api.label.removesuffix(api.name)
    variants = [
        f'if (call.is("{method}")) return parity::to_value({_call(prefix, signature)});'
        for method, signature in api.methods.items()
        if method
    ]
    result = _call(prefix, api.methods[""])
    if not api.is_module:
        names = [f"using namespace torch::nn::{api.namespace};"] if api.namespace else []
        statements = [_NAMES, *names, *option_statements(api.options), *variants]
        statements.append('if (!call.is("")) parity::unknown_method();')
        return entry("function.cpp", api.label, statements=statements, result=result)
    if api.pretrained:
        variants += _from_pretrained(api)
    if api.options:
        variants += _set_options(api.options)
    impl = f"torch::nn::{api.name}Impl"
    return entry(
        "module.cpp",
        api.label,
        construction=option_statements(api.options),
        constructed=f"new {impl}({'options' if api.options else ''})",
        impl=impl,
        statements=[_NAMES, *variants, 'if (!call.is("")) return parity::module_method(call);'],
        result=result,
    )
