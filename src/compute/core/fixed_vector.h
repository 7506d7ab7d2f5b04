#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <iterator>
#include <memory>

#include "device/error.h"

namespace paddle_opencl::compute {

// A vector that never touches the heap.
template <class T, int Capacity>
class FixedVector {
 public:
  using value_type = T;

  // Operands and axes are large and mostly unused, so their spare room is neither cleared nor copied.
  FixedVector() {
    if constexpr (kSmall) std::construct_at(&items_);
  }
  FixedVector(const FixedVector& other) : FixedVector() { take(other); }
  FixedVector& operator=(const FixedVector& other) {
    if (this != &other) take(other);
    return *this;
  }
  ~FixedVector() = default;

  FixedVector(std::initializer_list<T> items) : FixedVector(items.begin(), items.end()) {}
  template <std::input_iterator Iterator>
  FixedVector(Iterator first, Iterator last) {
    std::copy(first, last, std::back_inserter(*this));
  }
  static FixedVector filled(int count, const T& item) {
    FixedVector result;
    std::fill_n(std::back_inserter(result), count, item);
    return result;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() { return items_.data(); }
  T* end() { return begin() + size_; }
  const T* begin() const { return items_.data(); }
  const T* end() const { return begin() + size_; }
  T& operator[](int i) { return items_[i]; }
  const T& operator[](int i) const { return items_[i]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }

  void push_back(const T& item) {
    if (size_ == Capacity) fail(ErrorKind::kUnsupported, "more than {} axes or operands", Capacity);
    std::construct_at(begin() + size_++, item);
  }
  void insert(int position, const T& item) {
    push_back(item);
    std::rotate(begin() + position, end() - 1, end());
  }
  void erase(int position) {
    std::rotate(begin() + position, begin() + position + 1, end());
    --size_;
  }

  friend bool operator==(const FixedVector& a, const FixedVector& b) { return std::ranges::equal(a, b); }
  friend auto operator<=>(const FixedVector& a, const FixedVector& b)
    requires std::three_way_comparable<T>
  {
    return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  static constexpr bool kSmall = sizeof(T) * Capacity <= 128;

  void take(const FixedVector& other) {
    if constexpr (kSmall) {
      items_ = other.items_;
    } else {
      std::uninitialized_copy(other.begin(), other.end(), begin());
    }
    size_ = other.size_;
  }

  union {
    std::array<T, Capacity> items_;
  };
  int size_ = 0;
};

}  // namespace paddle_opencl::compute
