// Pack and Bucket.

#include <nanobind/ndarray.h>

#include "stage.hpp"

namespace binding {
namespace {

using enum Output;

template <class T>
using Numbers = nb::ndarray<const T, nb::ndim<1>, nb::c_contig>;

/// A Python sequence of whole numbers, and the mapping that it is from, if any.
struct Tokens {
  nb::object tokens;
  nb::object sample;

  [[nodiscard]] std::size_t size() const { return nb::len(tokens); }

  void copy_to(Index* out, Index first, Index count) const {
    std::copy_n(nb::cast<Numbers<Index>>(package_attr("tokens_in")(tokens, first, count)).data(),
                count, out);
  }

  void for_each_field(const auto& visit) const {
    if (tokens.is(sample)) return;
    for (const auto& [name, values] : nb::borrow<nb::dict>(package_attr("fields_of")(sample))) {
      if (Numbers<Index> whole; nb::try_cast(values, whole, false)) {
        visit(nb::cast<std::string>(name), std::span{whole.data(), whole.size()});
      } else {
        const auto real = nb::cast<Numbers<double>>(values);
        visit(nb::cast<std::string>(name), std::span{real.data(), real.size()});
      }
    }
  }
};

struct AsTokens : ds::PassThrough<AsTokens, Objects> {
  using PassThrough::PassThrough;

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): PassThrough asks for that
  [[nodiscard]] Index stored_length(Index i) const { return upstream().stored_length(i); }
  [[nodiscard]] Tokens transform(const nb::object& sample, Index /*i*/) const {
    return {as_document(sample), sample};
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  nb::object as_document = package_attr("as_document");
};

Stage pack(const Traits& before, Index length, bool cut, Index pad,
           std::optional<ds::TooLong> too_long) {
  const auto open = [](const auto& stage, const Samples& samples, const ds::Context& context) {
    if (const auto* documents = std::get_if<Documents>(&samples.value)) {
      const nb::gil_scoped_release released;
      return Samples::convert(stage->open(*documents, context));
    }
    return Samples::convert(stage->open(AsTokens{samples.objects().as<Objects>()}, context));
  };
  ds::Pack settings = ds::Pack{length}.pad(pad);
  if (cut) settings = settings.cut();
  if (too_long) settings = settings.too_long(*too_long);
  Stage stage = attach(before, settings, ds::Pack::transition(before), mapped, open);
  stage.after.lengths_vary |= has(before.marks, detail::Marks::varies);
  return stage;
}

struct Length {
  nb::object function;
  bool is_own;  ///< If so, it is not called where the source knows a sample's length.

  Index operator()(const nb::object& sample) const { return nb::cast<Index>(function(sample)); }
};

Stage bucket(const Traits& before, const nb::object& length_of, bool is_own, Index pool) {
  const auto open = [=](const auto& stage, const Samples& samples, const ds::Context& context) {
    const auto* documents = std::get_if<Documents>(&samples.value);
    if (documents == nullptr || !is_own) return open_erased<objects>(stage, samples, context);
    return Samples::erase(ds::Bucket{}.pool(pool).open(*documents, context));
  };
  const ds::Bucket stage{Length{length_of, is_own}};
  return attach(before, stage.pool(pool), decltype(stage)::transition(before), objects, open);
}

}  // namespace

void bind_uneven(nb::module_& module) {
  using ds::TooLong;
  nb::enum_<ds::TooLong>{module, "TooLong"}
      .value("split", TooLong::split)
      .value("truncate", TooLong::truncate)
      .value("drop", TooLong::drop)
      .value("error", TooLong::error);
  module.def("pack", pack).def("bucket", bucket);
}

}  // namespace binding
