
void show(const std::string& name, const std::string& text) { std::printf("%s: %s\n", name.c_str(), text.c_str()); }

template <class Items>
  requires std::is_class_v<Items>
void show(const std::string& name, const Items& items) {
  int count = 0;
  const auto next = [&](const auto& item) { show(name + "[" + std::to_string(count++) + "]", item); };
  if constexpr (requires { items.begin(); }) {
    for (const auto& item : items) next(item);
  } else {
    std::apply([&](const auto&... item) { (next(item), ...); }, items);
  }
}
