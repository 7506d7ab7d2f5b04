// Attention and its gradients on drawn shapes and strides, against plain loops: as they are chosen, and by every
// method.

#include "compute/attention/attention.h"

#include "compute/autotune/choice.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "compute/units/units.h"
#include "property.h"

namespace paddle_opencl::compute {
namespace {

using Index = const Dims&;

struct Sizes {
  int64_t batch = 1, key_heads = 1, group = 1, queries, keys, key_size, value_size = key_size;
  bool causal = false;
  bool aligned = true;
};

class Heads : public Property {
 protected:
  // Draws the inputs.
  void prepare(const Sizes& wanted) {
    sizes = wanted;
    const int64_t heads = sizes.key_heads * sizes.group;
    q = tensor({sizes.batch, heads, sizes.queries, sizes.key_size});
    k = tensor({sizes.batch, sizes.key_heads, sizes.keys, sizes.key_size});
    v = tensor(with(k.shape, 3, sizes.value_size));
    dout = tensor(with(q.shape, 3, sizes.value_size));
  }

  // A mask that hides a score where `hides(index)`, and shifts the others a little.
  template <class Hides>
  void add_mask(const Dims& shape, const Hides& hides) {
    mask = input(shape, 0, -1, 1);
    each_index(shape, [&](Index i) {
      if (hides(i)) (*mask)[i] = -std::numeric_limits<double>::infinity();
    });
    upload(*mask);
  }

  // `bounds(head, key)` gives two runs of queries, by numbers that every dtype holds.
  template <class Bounds>
  void add_intervals(int64_t heads, const Bounds& bounds) {
    rows = input({1, heads, sizes.keys, 4}, 0);
    each_index(rows->shape,
               [&](Index i) { (*rows)[i] = static_cast<double>(bounds(i[1], i[2])[static_cast<int>(i[3])]); });
    upload(*rows);
  }

  void check(bool with_gradients = true) {
    SCOPED_TRACE(fmt::format("q {}, k {}, v {}", q.shape, k.shape, v.shape));
    Guarded out = blank(dout), dq = blank(q), dk = blank(k), dv = blank(v);
    Attention form{.q = q, .k = k, .v = v, .scale = scale(), .causal = sizes.causal, .mask = mask};
    if (rows)
      form.intervals = make_intervals(target, form, {rows->at(3, 0), rows->at(3, 1), rows->at(3, 2), rows->at(3, 3)});
    if (page > 0) use_pages(form);
    const Temporary log_sums = target.temporary(DType::kFloat32, {sizes.batch, q.shape[1], sizes.queries});
    attend(target, form, out, log_sums);
    if (with_gradients) attend_grad(target, form, out, log_sums, {.dout = dout, .dq = dq, .dk = dk, .dv = dv});
    const std::vector<float> found_log_sums = target.download<float>(log_sums);

    size_t row = 0;
    each_index({sizes.batch, q.shape[1], sizes.queries, 1}, [&](Index query) {
      const auto own = [&](int64_t d) { return with(query, 3, d); };
      const auto other = [&](int64_t key, int64_t d) { return Dims{query[0], query[1] / sizes.group, key, d}; };
      std::vector<double> weights = powers_of(query);
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      const float log_sum = found_log_sums[row++];
      ASSERT_TRUE(total == 0 ? std::isinf(log_sum) : std::abs(log_sum - std::log(total)) < 1e-4) << log_sum;
      std::erase_if(weights, [&](double) { return total == 0; });
      double dot = 0;
      each_index({std::ssize(weights), sizes.value_size}, [&](Index i) {
        if (weights[i[0]] == 0) return;
        const double part = weights[i[0]] / total * v[other(i[0], i[1])];
        out[own(i[1])] += part;
        dot += part * dout[own(i[1])];
      });
      for (int64_t key = 0; with_gradients && key < std::ssize(weights); ++key) {
        if (weights[key] == 0) continue;
        double dscore = -dot;
        for (int64_t d = 0; d < sizes.value_size; ++d) {
          dscore += dout[own(d)] * v[other(key, d)];
          dv[other(key, d)] += weights[key] / total * dout[own(d)];
        }
        dscore *= weights[key] / total * scale();
        for (int64_t d = 0; d < sizes.key_size; ++d) {
          dq[own(d)] += dscore * k[other(key, d)];
          dk[other(key, d)] += dscore * q[own(d)];
        }
      }
    });
    // Matrix units round each weight as the result is rounded, and values are up to 3.
    const bool narrow = dtype != DType::kFloat32;
    expect(out, usable_matrix_units(target, dtype) != MatrixUnits::kNone ? 3.0 / 512 : 1e-5);
    if (!with_gradients) return;
    // Gradients start from the rounded output.
    for (const Guarded& gradient : {dq, dk, dv}) expect(gradient, narrow ? 4e-2 : 1e-4);
  }

  Sizes sizes{};
  Guarded q, k, v, dout;
  std::optional<Guarded> mask;
  std::optional<Guarded> rows;  // [batch, 1 or heads of q, keys, 4]
  int64_t page = 0;

 private:
  // The positions of one entry, cut into pages, which lie backwards in the pool.
  void use_pages(Attention& form) {
    const int64_t count = sizes.keys / page;
    for (View* pool : {&form.k, &form.v}) {
      const Temporary& copy =
          kept_.emplace_back(cloned(target, pool->at(0, 0).split(1, count).swapped(0, 1).flipped(0)));
      *pool = copy;
    }
    form.pages = kept_.emplace_back(target.temporary(DType::kInt32, {1, count}));
    map(target, "i => i", {Operand::position({count}, {-1}, count - 1)}, {form.pages});
  }

  bool is_hidden(const Dims& query, int64_t key) {
    const auto before = [&](int64_t which) {
      return static_cast<double>(query[2]) < (*rows)[{query[0], query[1], key, which}];
    };
    return rows && ((!before(0) && before(1)) || (!before(2) && before(3)));
  }

  std::vector<Temporary> kept_;

  double scale() const { return 0.25 / std::sqrt(static_cast<double>(sizes.key_size)); }

  // Aligned ones lie as Paddle's do, with the heads inside the positions.
  Guarded tensor(const Dims& shape) {
    if (!sizes.aligned) return input(shape, 1);
    const Dims stored{shape[0], shape[2], shape[1], shape[3]};
    return filled(
        View{.offset = kGuard * size_of(dtype), .dtype = dtype, .shape = stored, .strides = dense_strides(stored)}
            .swapped(1, 2));
  }

  Guarded blank(const View& like) {
    Guarded result = filled(like, 77, 77);
    each_index(like.shape, [&](Index i) { result[i] = 0; });
    return result;
  }

  // The exponential of each of a query's scores.
  std::vector<double> powers_of(const Dims& query) {
    std::vector<double> powers;
    const int64_t seen = sizes.causal ? query[2] + 1 + sizes.keys - sizes.queries : sizes.keys;
    for (int64_t key = 0; key < seen; ++key) {
      double shift = mask ? (*mask)[with(query, 3, key)] : 0;
      if (is_hidden(query, key)) shift = -std::numeric_limits<double>::infinity();
      double dot = 0;
      for (int64_t d = 0; d < sizes.key_size && !std::isinf(shift); ++d) {
        dot += q[with(query, 3, d)] * k[{query[0], query[1] / sizes.group, key, d}];
      }
      powers.push_back(std::exp(dot * scale() + shift));
    }
    return powers;
  }
};

TEST_P(Heads, AttentionAndItsGradients) {
  prepare({.batch = length(2),
           .key_heads = length(2),
           .group = length(3),
           .queries = length(80),
           .keys = length(140),
           .key_size = flip() ? 32 : length(40),
           .causal = flip(),
           .aligned = flip()});
  check();
}

TEST_P(Heads, FewQueriesAgainstALongCache) {
  prepare({.group = 1 + GetParam(),
           .queries = 1,
           .keys = draw(600, 1200),
           .key_size = GetParam() == 1 ? 20 : 64,
           .aligned = GetParam() != 1});
  // Whole splits are hidden.
  if (GetParam() == 2) add_mask({1, 1, 1, sizes.keys}, [](Index i) { return i[3] < 300 || i[3] % 7 == 0; });
  check(false);
}

INSTANTIATE_TEST_SUITE_P(Seed, Heads, testing::Range(0, 4));

// A parameter tells whether it is in 16-bit floats, which matrix units take.
class Tilings : public Heads {
 protected:
  void SetUp() override {
    dtype = GetParam() == 1 ? DType::kBFloat16 : DType::kFloat32;
    if (GetParam() == 1 && usable_matrix_units(target, dtype) == MatrixUnits::kNone)
      GTEST_SKIP() << "there are no matrix units";
  }

  void TearDown() override {
    if (GetParam() == 1 && !IsSkipped() && units) {
      EXPECT_GT(units->times_taken(), 0) << "the matrix units never ran";
    }
  }

  std::optional<Preference> units{Winner{.candidate = "units"}};
};

TEST_P(Tilings, SeveralTilesOfLargeHeads) {
  prepare({.group = 2, .queries = 75, .keys = 140, .key_size = 128, .causal = true});
  check();
}

TEST_P(Tilings, SizesThatDiffer) {
  prepare({.batch = 2, .queries = 40, .keys = 70, .key_size = 72, .value_size = 40});
  check();
}

TEST_P(Tilings, TheLargestHeads) {
  prepare({.queries = 20,
           .keys = 40,
           .key_size = GetParam() == 1 ? 256 : kLargestHead,
           .value_size = GetParam() == 1 ? 256 : 512});
  check();
}

TEST_P(Tilings, SplitKeys) {
  prepare({.group = 4, .queries = 3, .keys = 700, .key_size = 32, .causal = true});
  check(false);
}

// Were the hidden keys read, their NaN would reach every result.
TEST_P(Tilings, HiddenTilesAreSkipped) {
  prepare({.key_heads = 2, .queries = 140, .keys = 400, .key_size = 16});
  const auto is_hole = [](int64_t key) { return key >= 128 && key < 256; };
  each_index(k.shape, [&](Index i) {
    if (is_hole(i[2])) k[i] = v[i] = NAN;
  });
  upload(k);
  upload(v);
  add_mask({1, 2, 140, 400},
           [&](Index i) { return is_hole(i[3]) || (i[1] == 1 && i[2] < 128 && i[3] != 383) || i[2] == 130; });
  check();
}

// Documents of 70 positions, whose first queries some heads hide as well. No query sees the keys in the hole.
TEST_P(Tilings, IntervalsHideRunsOfQueries) {
  prepare({.group = 2, .queries = 250, .keys = 400, .key_size = 16});
  const auto is_hole = [](int64_t key) { return key >= 128 && key < 256; };
  each_index(k.shape, [&](Index i) {
    if (is_hole(i[2])) k[i] = v[i] = NAN;
  });
  upload(k);
  upload(v);
  add_intervals(2 - GetParam(), [&](int64_t head, int64_t key) {
    const int64_t start = key % 210 / 70 * 70;
    return is_hole(key) ? Dims{0, 250, 0, 0} : Dims{start + 70, 250, 0, start + 9 * head};
  });
  check();
}

TEST_P(Tilings, KeysInPages) {
  prepare({.group = 4, .queries = 5, .keys = 144, .key_size = 32, .causal = true});
  page = 24;
  check(false);
}

TEST_P(Tilings, InFewerRegisters) {
  if (target.capabilities().cpu_style()) GTEST_SKIP() << "for the GPU style";
  units.reset();
  prepare({.group = 2, .queries = 37, .keys = 70, .key_size = GetParam() == 1 ? 64 : 80, .causal = true});
  for (const std::string_view candidate :
       GetParam() == 1 ? std::vector{"units_lightest"} : std::vector{"apart", "narrow", "sliced"}) {
    const Preference preference({.candidate = candidate});
    check();
    EXPECT_GT(preference.times_taken(), 0) << candidate;
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Tilings, testing::Range(0, 2),
                         [](const auto& each) { return each.param == 1 ? "units" : "plain"; });

}  // namespace
}  // namespace paddle_opencl::compute
