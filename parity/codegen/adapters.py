"""One entry for each torch.nn API, which takes its option values at run time."""

from parity.case import Entry
from parity.codegen.template import entry
from parity.surface.api import CppApi, Parameter, Signature

_NAMES = "using namespace torch;"


def _argument(parameter: Parameter) -> str:
    if parameter.is_options:
        return "options"
    if parameter.default is not None:
        return f'call.get<{parameter.type}>("{parameter.name}", {parameter.default})'
    if parameter.type == "Tensor":
        return f'call.tensor("{parameter.name}")'
    return f'call.get<{parameter.type}>("{parameter.name}")'


def _call(prefix: str, signature: Signature) -> str:
    arguments = [_argument(parameter) for parameter in signature.parameters]
    separator = "\n      " if len(arguments) > 2 else ""
    return f"{prefix}{signature.name}({separator}{(',' + (separator or ' ')).join(arguments)})"


def _options(api: CppApi) -> list[str]:
    if api.options is None:
        return []
    required = ", ".join(f"PARITY_OPTION({name})" for name in api.options.required)
    return [
        f"using Options = {api.options.type};",
        f"auto options = Options({required});",
        *(
            f'call.set("{name}", options.{name}());'
            for name in api.options.fields
            if name not in api.options.required
        ),
    ]


def adapter_entry(api: CppApi) -> Entry:
    prefix = "module." if api.is_module else "F::"
    variants = [
        f'if (call.is("{method}")) return parity::to_value({_call(prefix, signature)});'
        for method, signature in api.methods.items()
        if method
    ]
    result = _call(prefix, api.methods[""])
    if not api.is_module:
        statements = [_NAMES, *_options(api), *variants]
        return entry("function.cpp", api.label, statements=statements, result=result)
    impl = f"torch::nn::{api.name}Impl"
    return entry(
        "module.cpp",
        api.label,
        construction=_options(api),
        constructed=f"new {impl}({'options' if api.options else ''})",
        impl=impl,
        statements=[_NAMES, *variants],
        result=result,
    )
