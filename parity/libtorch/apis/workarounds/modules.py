"""Workarounds for the methods of Module and of the containers."""

import copy
from typing import Any

from torch import Tensor, nn

from parity.libtorch.apis.workarounds.workaround import sample, workaround

X = sample(3, 2)
_TWICE = "nn::Linear layer(2, 2); nn::Sequential model(layer, layer);"


def _twice() -> nn.Sequential:
    return nn.Sequential(*[nn.Linear(2, 2)] * 2)


@workaround(
    "module-shared-parameters",
    code="""
        std::set<const void*> seen;
        std::erase_if(parameters, [&](const auto& p) { return !seen.insert(p.unsafeGetTensorImpl()).second; });""",
    around=f"{_TWICE} auto parameters = model->parameters(); $code return parameters.size();",
)
def distinct_parameters() -> Any:
    """Drop the repeats before you give the list to an optimizer."""
    return len(list(_twice().parameters()))


@workaround(
    "module-shared-children",
    code="""
        std::set<const void*> seen;
        std::erase_if(modules, [&](const auto& module) { return !seen.insert(module.get()).second; });""",
    around=f"{_TWICE} auto modules = model->modules(); $code return modules.size();",
)
def distinct_modules() -> Any:
    """Drop the repeats from the list, and loop over that in place of apply()."""
    return len(list(_twice().modules()))


@workaround(
    "module-apply-order",
    code="""
        const auto children_first = [&](const auto& self, torch::nn::Module& module) -> void {
          for (const auto& child : module.children()) self(self, *child);
          visit(module);
        };
        children_first(children_first, *model);""",
    around="""
        nn::Sequential model(nn::Linear(2, 2));
        std::vector<size_t> counts;
        const auto visit = [&](nn::Module& module) { counts.push_back(module.children().size()); };
        $code return counts;""",
    plain="model->apply(visit);",
)
def order_of_apply() -> Any:
    """Walk the tree yourself."""
    counts = []
    nn.Sequential(nn.Linear(2, 2)).apply(lambda module: counts.append(len(module._modules)))
    return counts


@workaround(
    "module-to-integer-buffers",
    "module-to-gradients",
    code="""
        for (const auto& tensors : {model->parameters(), model->buffers()}) {
          for (const auto& tensor : tensors) {
            if (tensor.is_floating_point()) tensor.set_data(tensor.detach().to(dtype));
            if (tensor.grad().defined()) tensor.mutable_grad() = tensor.grad().to(dtype);
          }
        }""",
    around="""
        nn::BatchNorm1d model(2); const auto dtype = kDouble;
        model(x.detach()).sum().backward();
        $code return std::tuple(model->num_batches_tracked, model->bias.grad());""",
    plain="model->to(dtype);",
)
def conversion(x: Tensor = X) -> Any:
    """Convert the floating-point tensors and their gradients yourself."""
    model = nn.BatchNorm1d(2)
    model(x.detach()).sum().backward()
    return model.double().num_batches_tracked, model.bias.grad


@workaround(
    "module-clone-requires-grad",
    "container-clone-mode",
    "module-clone-plain-child",
    code="""
        const auto originals = model->modules(), copies = copy->modules();
        for (size_t n = 0; n < originals.size(); ++n) copies[n]->train(originals[n]->is_training());
        for (const auto& [ours, theirs] : {std::pair(model->parameters(), copy->parameters()),
                                           std::pair(model->buffers(), copy->buffers())}) {
          for (size_t n = 0; n < ours.size(); ++n) {
            theirs[n].detach().copy_(ours[n].detach());
            theirs[n].set_requires_grad(ours[n].requires_grad());
          }
        }""",
    around="""
        nn::Sequential model(nn::Linear(2, 2));
        model->eval(); model->parameters()[0].set_requires_grad(false);
        const auto copy = model->clone();
        $code return std::tuple(copy->is_training(), copy->parameters()[0].requires_grad());""",
)
def cloning() -> Any:
    """After clone(), copy the modes, the tensors and their flags."""
    model = nn.Sequential(nn.Linear(2, 2)).eval()
    next(model.parameters()).requires_grad_(False)
    clone = copy.deepcopy(model)
    return clone.training, next(clone.parameters()).requires_grad


@workaround(
    "sequential-clone-names",
    "container-clone-unties",
    code="""
        torch::nn::Sequential copy;
        std::map<const void*, torch::nn::AnyModule> clones;
        const auto names = model->named_children().keys();
        for (const auto& layer : *model) {
          const auto clone = clones.try_emplace(layer.ptr().get(), layer.clone()).first;
          copy->push_back(names[copy->size()], clone->second);
        }""",
    around="""
        nn::Linear layer(2, 2); nn::Sequential model({{"a", layer}, {"b", layer}});
        $code return std::tuple(copy->named_children().keys(), copy->ptr(0) == copy->ptr(1));""",
    plain="nn::Sequential copy(std::dynamic_pointer_cast<nn::SequentialImpl>(model->clone()));",
)
def cloning_by_layer() -> Any:
    """Clone each distinct layer once, and add the clones under their names."""
    model, layer = nn.Sequential(), nn.Linear(2, 2)
    for name in "ab":
        model.add_module(name, layer)
    clone = copy.deepcopy(model)
    return list(clone._modules), clone[0] is clone[1]


@workaround(
    "module-list-insert",
    "container-inherited-methods",
    code="""
        std::vector modules(list->begin(), list->end());
        modules.insert(modules.begin() + index, layer.ptr());
        list = torch::nn::ModuleList();
        list->extend(modules);""",
    around="""
        nn::ModuleList list(nn::LayerNorm(std::vector<int64_t>{1}), nn::LayerNorm(std::vector<int64_t>{2}));
        nn::LayerNorm layer(std::vector<int64_t>{3}); const size_t index = 0;
        $code return list->parameters();""",
    plain="list->insert(index, layer);",
)
def rebuilding() -> Any:
    """Make a new container of the modules that you want, and register that one."""
    layers = nn.ModuleList([nn.LayerNorm(1), nn.LayerNorm(2)])
    layers.insert(0, nn.LayerNorm(3))
    return [
        parameter
        for _, layer in sorted(layers.named_children())
        for parameter in layer.parameters()
    ]


@workaround(
    "module-dict-removal",
    code="dict->unregister_module(key);",
    around="""
        nn::ModuleDict dict; const std::string key = "a";
        dict->update(std::vector<std::pair<std::string, std::shared_ptr<nn::Module>>>{{key, nn::PReLU().ptr()}});
        dict->pop(key); $code return dict->parameters().size();""",
)
def removal() -> Any:
    """After pop(), and for each key before clear(), unregister the module too."""
    layers = nn.ModuleDict({"a": nn.PReLU()})
    layers.pop("a")
    return len(list(layers.parameters()))


@workaround(
    "embedding-adopts-weight",
    "to-converts-option-tensors",
    "clone-shares-option-tensors",
    code="""
        torch::nn::Embedding embedding(weights.size(0), weights.size(1));
        embedding->weight.detach().copy_(weights);""",
    around="""
        weights = weights.detach();
        $code embedding->to(kDouble); return std::tuple(weights, weights.requires_grad());""",
    plain="auto embedding = nn::Embedding::from_pretrained(weights, nn::EmbeddingFromPretrainedOptions().freeze(false));",
)
def given_tensor(weights: Tensor = X) -> Any:
    """Copy the values into a module that has a tensor of its own. To a loss, give a clone."""
    weights = weights.detach()
    nn.Embedding.from_pretrained(weights, freeze=False).double()
    return weights, weights.requires_grad


@workaround(
    "module-load-dtype",
    "module-load-ties",
    code="""
        auto loaded = model->clone();
        loaded->to(saved_dtype);
        torch::load(loaded, file);
        const auto named = loaded->named_parameters();
        for (const auto& own : model->named_parameters()) own->detach().copy_(named[own.key()].detach());""",
    around="""
        nn::PReLU saved(nn::PReLUOptions().num_parameters(2).init(0.5)), model(nn::PReLUOptions().num_parameters(2));
        const auto saved_dtype = kDouble;
        saved->to(saved_dtype); std::stringstream file; torch::save(saved, file);
        $code return model->weight;""",
    plain="torch::load(model, file);",
)
def loading() -> Any:
    """Load into a copy that has the checkpoint's dtype, and copy the parameters and buffers."""
    model = nn.PReLU(2)
    model.load_state_dict(nn.PReLU(2, 0.5).double().state_dict())
    return model.weight


@workaround(
    "batch-norm-tracking-off",
    code="""
        const bool training = norm->is_training();
        auto y = torch::batch_norm(x, norm->weight, norm->bias, training ? torch::Tensor() : norm->running_mean,
                                   training ? torch::Tensor() : norm->running_var, training, 0, norm->options.eps(), true);""",
    around="nn::BatchNorm1d norm(2); $code return std::tuple(y, norm->running_mean);",
    plain="norm->options.track_running_stats(false); auto y = norm(x);",
)
def frozen_statistics(x: Tensor = X) -> Any:
    """Call the operator, and give it the statistics in eval mode only."""
    norm = nn.BatchNorm1d(2)
    norm.track_running_stats = False
    return norm(x), norm.running_mean


@workaround(
    "rnn-changed-options",
    code="rnn->options.batch_first(true), rnn->options_base.batch_first(true);",
    around="nn::RNN rnn(2, 2); $code return std::get<0>(rnn(x));",
    plain="rnn->options.batch_first(true);",
)
def changed_options(x: Tensor = sample(3, 3, 2)) -> Any:
    """Change `options_base` too."""
    rnn = nn.RNN(2, 2)
    rnn.batch_first = True
    return rnn(x)[0]
