"""The calls of a script on a container, or on a bare Module."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any, ClassVar

import torch
from torch import nn

from parity.libtorch.apis.driver import Driver, helper, script_call

change = partial(script_call, then="view")


class Holding(Driver):
    """Items are known by number, and one number always gives the same object. Item 0 is frozen."""

    cpp_fields: ClassVar = {
        "container": "std::shared_ptr<$type> container = std::make_shared<$type>();",
        "layers": "std::map<int, std::shared_ptr<torch::nn::LinearImpl>> layers;",
        "checkpoint": "std::stringstream checkpoint;",
    }

    def __init__(self, kind: type[nn.Module]) -> None:
        self.container: Any = kind()
        self.layers: dict[int, nn.Linear] = {}
        self.checkpoint: dict[str, Any] | None = None

    @helper("""
        auto layer(int item) {
          auto& made = layers[item];
          if (!made) {
            made = std::make_shared<torch::nn::LinearImpl>(1, 1);
            made->weight.requires_grad_(item).data().fill_(0.5);
            made->bias.requires_grad_(item).data().fill_(item);
          }
          return made;
        }""")
    def layer(self, item: int) -> nn.Linear:
        if item not in self.layers:
            made = self.layers[item] = nn.Linear(1, 1).requires_grad_(bool(item))
            made.weight.data.fill_(0.5)
            made.bias.data.fill_(item)
        return self.layers[item]

    @helper(
        "auto element(int item) { return layer(item); }",
        tensors="auto element(int item) { return layer(item)->bias; }",
    )
    def element(self, item: int) -> Any:
        holds_tensors = isinstance(self.container, nn.ParameterList | nn.ParameterDict)
        return self.layer(item).bias if holds_tensors else self.layer(item)

    @helper(
        """
        double number(std::shared_ptr<torch::nn::Module> held) {
          return held->parameters().at(1).item<double>();
        }""",
        tensors="double number(torch::Tensor held) { return held.item<double>(); }",
    )
    def number(self, held: Any) -> float:
        return float(getattr(held, "bias", held).item())

    @helper(
        """
        auto items() {
          std::vector<double> found;
          for (size_t n = 0; n < container->size(); ++n) found.push_back(number((*container)[n]));
          return found;
        }""",
        keyed="""
        auto items() {
          std::vector<std::pair<std::string, double>> found;
          for (auto& held : *container) found.emplace_back(held.key(), number(held.value()));
          return found;
        }""",
        Module="auto items() { return std::vector<double>(); }",
    )
    def items(self) -> list[Any]:
        """Lists what the container itself holds, which may no longer be what it has registered."""
        if hasattr(self.container, "keys"):
            return [(key, self.number(held)) for key, held in self.container.items()]
        is_sequence = hasattr(self.container, "__len__")
        return [self.number(held) for held in self.container] if is_sequence else []

    @helper("""
        auto children() {
          std::vector<std::pair<std::string, double>> found;
          for (const auto& child : container->named_children())
            found.emplace_back(child.key(), child.value()->parameters().at(1).item<double>());
          return found;
        }""")
    def children(self) -> list[tuple[str, float]]:
        return [(name, self.number(child)) for name, child in self.container._modules.items()]

    @helper("""
        auto tensors() {
          std::vector<std::tuple<std::string, bool, torch::Tensor, size_t>> found;
          std::map<const void*, size_t> identities;
          for (const auto& named : {container->named_parameters(), container->named_buffers()}) {
            for (const auto& t : named) {
              const auto identity = identities.emplace(t->const_data_ptr(), identities.size()).first;
              found.emplace_back(t.key(), t->requires_grad(), t->detach().clone(), identity->second);
            }
          }
          return found;
        }""")
    def tensors(self) -> list[tuple[str, bool, torch.Tensor, int]]:
        """Lists each tensor's name, requires_grad and values, and a number that tied ones share."""
        named = [*self.container.named_parameters(remove_duplicate=False)]
        named += self.container.named_buffers(remove_duplicate=False)
        identities = list(dict.fromkeys(t.data_ptr() for _, t in named))
        return [
            (name, t.requires_grad, t.detach().clone(), identities.index(t.data_ptr()))
            for name, t in named
        ]

    @helper("""
        void view() {
          show("items", items());
          show("children", children());
          show("tensors", tensors());
          show("training", container->is_training());
        }""")
    def view(self) -> None:
        self.show("items", self.items())
        self.show("children", self.children())
        self.show("tensors", self.tensors())
        self.show("training", self.container.training)

    @change(
        "void append(int item) { container->push_back(element(item)); }",
        tensors="void append(int item) { container->append(element(item)); }",
    )
    def append(self, item: int) -> None:
        self.container.append(self.element(item))

    @change("""
        void extend(int item) {
          container->extend(std::vector{element(item), element(item + 1)});
        }""")
    def extend(self, item: int) -> None:
        self.container.extend([self.element(item), self.element(item + 1)])

    @change("""
        void insert(size_t index, int item) {
          container->insert(index, std::shared_ptr<torch::nn::Module>(layer(item)));
        }""")
    def insert(self, index: int, item: int) -> None:
        self.container.insert(index, self.layer(item))

    @change(
        "void add_module(std::string key, int item) { container->register_module(key, layer(item)); }",
        Sequential="void add_module(std::string key, int item) { container->push_back(key, layer(item)); }",
    )
    def add_module(self, key: str, item: int) -> None:
        self.container.add_module(key, self.layer(item))

    @change("""
        void replace_module(std::string key, int item) {
          container->replace_module(key, layer(item));
        }""")
    def replace_module(self, key: str, item: int) -> None:
        self.container.get_submodule(key or ".")
        self.container.add_module(key, self.layer(item))

    @change("void remove_module(std::string key) { container->unregister_module(key); }")
    def remove_module(self, key: str) -> None:
        self.container._modules.pop(key)

    @change("""
        void register_parameter(std::string key, int item) {
          container->register_parameter(key, layer(item)->bias, /*requires_grad=*/item);
        }""")
    def register_parameter(self, key: str, item: int) -> None:
        self.container.register_parameter(key, self.layer(item).bias)

    @change("""
        void register_buffer(std::string key, int item, torch::Dtype dtype) {
          container->register_buffer(key, torch::full({1}, item, dtype));
        }""")
    def register_buffer(self, key: str, item: int, dtype: torch.dtype) -> None:
        self.container.register_buffer(key, torch.full((1,), item, dtype=dtype))

    @change("void set(std::string key, int item) { container->insert(key, element(item)); }")
    def set(self, key: str, item: int) -> None:
        self.container[key] = self.element(item)

    @change(
        """
        void update(std::string key, int item) {
          using Named = std::pair<std::string, std::shared_ptr<torch::nn::Module>>;
          container->update(std::vector{Named(key, element(item))});
        }""",
        tensors="""
        void update(std::string key, int item) {
          container->update(torch::OrderedDict<std::string, torch::Tensor>{{key, element(item)}});
        }""",
    )
    def update(self, key: str, item: int) -> None:
        self.container.update([(key, self.element(item))])

    @change("void pop(std::string key) { container->pop(key); }")
    def pop(self, key: str) -> None:
        self.container.pop(key)

    @change("void clear() { container->clear(); }")
    def clear(self) -> None:
        self.container.clear()

    @change("void clone() { container = std::dynamic_pointer_cast<$type>(container->clone()); }")
    def clone(self) -> None:
        self.container = copy.deepcopy(self.container)

    @change("void train(bool mode) { container->train(mode); }")
    def train(self, mode: bool) -> None:
        self.container.train(mode)

    @change("void to(torch::Dtype dtype) { container->to(dtype); }")
    def to(self, dtype: torch.dtype) -> None:
        self.container.to(dtype)

    @change("""
        void sgd_step() {
          for (const auto& p : container->parameters()) p.mutable_grad() = torch::ones_like(p);
          torch::optim::SGD(container->parameters(), 0.125).step();
        }""")
    def sgd_step(self) -> None:
        for p in self.container.parameters():
            p.grad = torch.ones_like(p)
        torch.optim.SGD([{"params": self.container.parameters()}], 0.125).step()

    @change("void save() { torch::save(container, checkpoint = std::stringstream()); }")
    def save(self) -> None:
        self.checkpoint = copy.deepcopy(self.container.state_dict())

    @change("""
        void load() {
          TORCH_CHECK(!checkpoint.str().empty(), "nothing was saved");
          torch::load(container, checkpoint);
        }""")
    def load(self) -> None:
        assert self.checkpoint is not None, "nothing was saved"
        self.container.load_state_dict(self.checkpoint)

    @script_call("""
        void count_modules() {
          show("modules", container->modules().size());
          show("children", container->children().size());
        }""")
    def count_modules(self) -> None:
        self.show("modules", len(list(self.container.modules())))
        self.show("children", len(list(self.container.children())))

    @script_call("size_t count_parameters() { return container->parameters().size(); }")
    def count_parameters(self) -> int:
        return len(list(self.container.parameters()))

    @script_call("""
        auto apply() {
          std::vector<bool> visits;
          container->apply([&](torch::nn::Module& part) { visits.push_back(&part == &*container); });
          return visits;
        }""")
    def apply(self) -> list[bool]:
        """Says for each module, in the order of the visits, whether it is the container."""
        visits: list[bool] = []
        self.container.apply(lambda part: visits.append(part is self.container))
        return visits

    @script_call("""
        torch::Tensor convert_item(torch::Dtype dtype) {
          torch::nn::Linear converted(1, 1);
          converted->weight.mutable_grad() = torch::ones({1, 1});
          converted->to(dtype);
          return converted->weight.grad();
        }""")
    def convert_item(self, dtype: torch.dtype) -> torch.Tensor | None:
        """Returns the gradient of a layer after its conversion."""
        converted = nn.Linear(1, 1)
        converted.weight.grad = torch.ones(1, 1)
        return converted.to(dtype).weight.grad

    @script_call("""
        torch::Tensor move_item(const torch::Tensor& like) {
          torch::nn::Linear moved(1, 1);
          moved->to(like.device());
          return moved->weight.detach();
        }""")
    def move_item(self, like: torch.Tensor) -> torch.Tensor:
        """Returns the weight of a layer after its move to the device of this tensor."""
        return nn.Linear(1, 1).to(like.device).weight.detach()

    @script_call("""
        torch::Tensor load_item(int width) {
          torch::nn::Linear saved(width, 1), loading(1, 1);
          saved->weight.data().fill_(2);
          std::stringstream stream;
          torch::save(saved, stream);
          torch::load(loading, stream);
          return loading->weight.detach();
        }""")
    def load_item(self, width: int) -> torch.Tensor:
        """Returns the weight of a layer of width 1 after it has loaded one of this width."""
        saved, loading = nn.Linear(width, 1), nn.Linear(1, 1)
        saved.weight.data.fill_(2)
        loading.load_state_dict(saved.state_dict())
        return loading.weight.detach()

    @script_call("""
        void clone_item(int item, bool then_draw) {
          const auto original = layer(item);
          torch::Generator(torch::globalContext().defaultGenerator(torch::kCPU)).set_current_seed(0);
          const auto copied = original->clone();
          show("requires_grad", copied->parameters().at(0).requires_grad());
          if (then_draw) show("next_draw", torch::rand({1}));
        }""")
    def clone_item(self, item: int, then_draw: bool = False) -> None:
        original = self.layer(item)
        torch.default_generator.manual_seed(0)
        copied = copy.deepcopy(original)
        self.show("requires_grad", copied.weight.requires_grad)
        if then_draw:
            self.show("next_draw", torch.rand(1))

    @script_call("""
        torch::Tensor clone_subclass(std::string child) {
          struct Parent : torch::nn::Cloneable<Parent> {
            explicit Parent(bool has_linear) : has_linear(has_linear) { reset(); }
            void reset() override {
              if (has_linear) return (void)this->register_module("child", torch::nn::Linear(1, 1));
              const auto bare = this->register_module("child", std::make_shared<Module>());
              bare->register_parameter("weight", torch::zeros({1, 1}));
            }
            bool has_linear;
          } original(child == "Linear");
          original.parameters().at(0).data().fill_(7);
          return original.clone()->parameters().at(0).detach();
        }""")
    def clone_subclass(self, child: str) -> torch.Tensor:
        """Returns the weight in a copy of a user's module, whose child is a Linear or a Module."""
        original = nn.Module()
        original.child = nn.Linear(1, 1) if child == "Linear" else nn.Module()
        original.child.weight = nn.Parameter(torch.full((1, 1), 7.0))
        return next(copy.deepcopy(original).parameters()).detach()

    @script_call("auto forward() { return container->forward(torch::ones({1})).detach(); }")
    def forward(self) -> Any:
        return self.container(torch.ones(1)).detach()

    @script_call(
        "double get(size_t index) { return number((*container)[index]); }",
        keyed="double get(std::string key) { return number((*container)[key]); }",
    )
    def get(self, index: int | None = None, key: str | None = None) -> float:
        place = index if key is None else key
        return self.number(self.container[place])

    @script_call("bool contains(std::string key) { return container->contains(key); }")
    def contains(self, key: str) -> bool:
        return key in self.container
