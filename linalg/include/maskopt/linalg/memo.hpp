#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace maskopt::linalg {

/// A few values that are made on first use, and that threads share.
///
/// There is no lock: one would outlast a time limit, and stay shut for ever in a forked child.
/// Threads that want a new value at the same time each make it.
template <class Key, class Value>
class Memo {
 public:
  Memo() = default;
  Memo(const Memo&) = delete;
  Memo& operator=(const Memo&) = delete;
  ~Memo() {
    for (const Node* node = newest_; node != nullptr;) delete std::exchange(node, node->older);
  }

  /// The value lasts as long as the memo. If `make` throws, nothing is kept.
  template <class Make>
  const Value& get(const Key& key, const Make& make) const {
    if (const Value* found = find(key)) return *found;
    std::unique_ptr<Node> node(new Node{key, make()});
    while (!newest_.compare_exchange_weak(node->older, node.get())) {
      if (const Value* found = find(key)) return *found;
    }
    return node.release()->value;
  }

 private:
  struct Node {
    Key key;
    Value value;
    const Node* older = nullptr;
  };

  const Value* find(const Key& key) const {
    const Node* node = newest_;
    while (node != nullptr && node->key != key) node = node->older;
    return node == nullptr ? nullptr : &node->value;
  }

  mutable std::atomic<const Node*> newest_ = nullptr;
};

}  // namespace maskopt::linalg
