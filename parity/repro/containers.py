"""The program for a container, or a bare Module."""

from __future__ import annotations

from parity.repro.example import Example
from parity.repro.program import Program, cpp_scalar

_NEW_LAYER = ("layer = nn.Linear(1, 1)", "torch::nn::Linear layer(1, 1);")
# In each text, a name in <> stands for that argument of the call.
_CALLS = {
    "append": ("container.append(<item>)", "container-><append>(<item>);"),
    "extend": (
        "container.extend([<item>, <next>])",
        "container->extend(std::vector{<item>, <next>});",
    ),
    "insert": ("container.insert(<index>, <item>)", "container->insert(<index>, <item>);"),
    "add_module": ("container.add_module(<key>, <item>)", "container-><add>(<key>, <item>);"),
    "replace_module": (
        "container.add_module(<key>, <item>)",
        "container->replace_module(<key>, <item>);",
    ),
    "remove_module": ("delattr(container, <key>)", "container->unregister_module(<key>);"),
    "register_parameter": (
        "container.register_parameter(<key>, <item>.bias)",
        "container->register_parameter(<key>, <item>->bias);",
    ),
    "register_buffer": (
        "container.register_buffer(<key>, torch.ones(1, dtype=<dtype>))",
        "container->register_buffer(<key>, torch::ones(1, <dtype>));",
    ),
    "set": ("container[<key>] = <item>", "container->insert(<key>, <item>);"),
    "update": (
        "container.update({<key>: <item>})",
        "container->update(torch::OrderedDict<std::string, <held>>{{<key>, <item><ptr>}});",
    ),
    "pop": ("container.pop(<key>)", "container->pop(<key>);"),
    "clear": ("container.clear()", "container->clear();"),
    "get": ("container[<place>]", "(*container)[<place>];"),
    "contains": (
        "show('contains', <key> in container)",
        'show("contains", container->contains(<key>));',
    ),
    "clone": (
        "container = copy.deepcopy(container)",
        "container = std::dynamic_pointer_cast<Container>(container->clone());",
    ),
    "train": ("container.train(<mode>)", "container->train(<mode>);"),
    "to": ("container.to(<dtype>)", "container->to(<dtype>);"),
    "forward": (
        "show('output', container(torch.ones(1)))",
        'show("output", container->forward(torch::ones(1)));',
    ),
    "count_parameters": (
        "show('count', len(list(container.parameters())))",
        'show("count", container->parameters().size());',
    ),
    "count_modules": (
        "show('modules', len(list(container.modules())))",
        'show("modules", container->modules().size());',
    ),
    "save": (
        "saved = copy.deepcopy(container.state_dict())",
        'torch::save(container, "saved.pt");',
    ),
    "load": ("container.load_state_dict(saved)", 'torch::load(container, "saved.pt");'),
    "clone_subclass": (
        "original = nn.Module()\noriginal.child = nn.Module()\n"
        "original.child.weight = nn.Parameter(torch.full((1,), 7.0))\n"
        "show('weight', copy.deepcopy(original).child.weight)",
        "struct Parent : torch::nn::Cloneable<Parent> {\n  Parent() { reset(); }\n"
        "  void reset() override {\n"
        '    auto child = register_module("child", std::make_shared<Module>());\n'
        '    child->register_parameter("weight", torch::zeros(1));\n  }\n} original;\n'
        "original.parameters()[0].data().fill_(7);\n"
        'show("weight", original.clone()->parameters()[0]);',
    ),
    "sgd_step": (
        "for p in container.parameters():\n    p.grad = torch.ones_like(p)\ntorch.optim.SGD(container.parameters(), lr=0.125).step()",
        "for (auto& p : container->parameters()) p.mutable_grad() = torch::ones_like(p);\ntorch::optim::SGD(container->parameters(), 0.125).step();",
    ),
    "apply": (
        "container.apply(lambda module: show('is_container', module is container))",
        'container->apply([&](torch::nn::Module& module) { show("is_container", &module == container.get()); });',
    ),
    "clone_item": (
        "torch.manual_seed(0)\nshow('requires_grad', copy.deepcopy(<item>).weight.requires_grad)\n<draw>",
        'torch::manual_seed(0);\nshow("requires_grad", <item>->clone()->parameters()[0].requires_grad());\n<draw>',
    ),
    "convert_item": (
        f"{_NEW_LAYER[0]}\nlayer.weight.grad = torch.ones(1, 1)\nlayer.to(<dtype>)\nshow('grad', layer.weight.grad)",
        f'{_NEW_LAYER[1]}\nlayer->weight.mutable_grad() = torch::ones({{1, 1}});\nlayer->to(<dtype>);\nshow("grad", layer->weight.grad());',
    ),
    "load_item": (
        f"{_NEW_LAYER[0]}\nlayer.load_state_dict(nn.Linear(<width>, 1).state_dict())",
        f'{_NEW_LAYER[1]}\ntorch::save(torch::nn::Linear(<width>, 1), "layer.pt");\ntorch::load(layer, "layer.pt");',
    ),
}
_VIEW = (
    "show('training', container.training)\n"
    "for name, p in container.named_parameters(remove_duplicate=False):\n"
    "    show(name + ' (frozen)' * (not p.requires_grad), p)\n"
    "for name, buffer in container.named_buffers():\n    show(name, buffer)\n"
    "show('distinct', len({p.data_ptr() for p in container.parameters()}))",
    'show("training", container->is_training());\nstd::set<void*> distinct;\n'
    "for (auto& p : container->named_parameters()) {\n"
    '  show(p.key() + (p->requires_grad() ? "" : " (frozen)"), p.value());\n'
    "  distinct.insert(p->data_ptr());\n}\n"
    "for (auto& buffer : container->named_buffers()) show(buffer.key(), buffer.value());\n"
    'show("distinct", distinct.size());',
)
# What a container itself holds, which may no longer be what it has registered.
_LAYERS = (
    "for layer in container.children():\n    show('bias', layer.bias)",
    'for (size_t n = 0; n < container->size(); ++n) show("bias", container-><nth>->parameters()[1]);',
)


def container_program(example: Example, label: str) -> Program:
    program, name = Program(example.trial), label.rpartition("::")[2]
    holds_tensors, made = name.startswith("Parameter"), set()

    def item(number: int) -> tuple[str, str]:
        layer = f"layer{number}"
        if number not in made:
            made.add(number)
            program.add(
                f"{layer} = nn.Linear(1, 1).requires_grad_({bool(number)})\n"
                f"{layer}.weight.data.fill_(0.5), {layer}.bias.data.fill_({number})",
                f"torch::nn::Linear {layer}(1, 1);\n"
                f"{layer}->weight.requires_grad_({cpp_scalar(bool(number))}).data().fill_(0.5);\n"
                f"{layer}->bias.requires_grad_({cpp_scalar(bool(number))}).data().fill_({number});",
            )
        return (f"{layer}.bias", f"{layer}->bias") if holds_tensors else (layer, layer)

    program.add(
        f"container = nn.{name}()",
        f"using Container = {label}{'Impl' * (name != 'Module')};\nauto container = std::make_shared<Container>();",
    )
    for step in example.trial.steps_to(example.outcome.step):
        values, texts = step.cpp_values, _CALLS[step.method]
        words = {key: (repr(value), cpp_scalar(value)) for key, value in values.items()}
        words |= {
            "place": words.get("index" if values.get("key") is None else "key", ("", "")),
            "append": ("", "append" if holds_tensors else "push_back"),
            "add": ("", "register_module" if name == "Module" else "push_back"),
            "held": (
                "",
                "torch::Tensor" if holds_tensors else "std::shared_ptr<torch::nn::Module>",
            ),
            "ptr": ("", "" if holds_tensors else ".ptr()"),
            "draw": ("show('draw', torch.rand(1))", 'show("draw", torch::rand(1));')
            if values.get("then_draw")
            else ("", ""),
        }
        words |= {
            word: item(values["item"] + more)
            for word, more in (("item", 0), ("next", 1))
            if f"<{word}>" in texts[0]
        }
        for word, (python, cpp) in words.items():
            texts = texts[0].replace(f"<{word}>", python), texts[1].replace(f"<{word}>", cpp)
        program.add(*texts)
    if example.difference.where.startswith("['items']") and not holds_tensors:
        nth = "values()[n]" if name == "ModuleDict" else "ptr(n)"
        program.add(_LAYERS[0], _LAYERS[1].replace("<nth>", nth))
    elif "show(" not in program.python[-1]:
        program.add(*_VIEW)
    return program
