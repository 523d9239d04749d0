#pragma once

#include <set>

#include "products/binning/binned_product.hpp"
#include "products/saved/new_bins.hpp"
#include "products/saved/saved_frames.hpp"

namespace ringstream {

/// A pattern, cake, profile or map that is made from a saved one, in place of the pixels.
class SavedProduct final : public Product {
 public:
  /// What differs from the saved result beside the settings.
  struct Changes {
    /// Only some of the frames are read.
    bool cuts_frames = false;
    /// A value that it reads is given anew, and one that it divides by.
    bool has_new_values = false;
    bool has_new_monitor = false;
    /// As for `NewBins`.
    bool crops = false;
  };

  /// `asked` is what the settings make of it, and `record` are those. The first three must outlive it. Throws
  /// `InputError` with the reason if it cannot be made from that source.
  SavedProduct(const ResultEntry& entry, const SavedBins& source, SavedFeed& feed, const BinnedProduct& asked,
               const nlohmann::json& record, Changes changes);

  /// Has `record` say what a range has kept.
  void describe_crop(nlohmann::json& record) const { bins_.describe_crop(source_, record); }
  /// Whether it decides anew which frames are in its sum.
  [[nodiscard]] bool chooses_frames() const { return asked_.finishing_.choice.has_value(); }
  /// In place of one that the settings name. With `by_slices` it has a curve for each of the source's slices. `series`
  /// is the one that it was, if it was the last.
  void keep_background(std::shared_ptr<const Background> background, bool by_slices,
                       std::optional<std::uint64_t> series);
  /// Of its own bins, for the new file; null where they can be rebuilt from its settings.
  [[nodiscard]] const std::shared_ptr<const BinWeights>& weights_to_save() const { return weights_; }
  /// As in `SavedBins`, of its own bins.
  [[nodiscard]] std::shared_ptr<const BinWeights> weights_with_moments() const;
  /// Nothing changes, so its rows are the source's to the bit.
  void keep_rows() { keeps_rows_ = true; }

  [[nodiscard]] CompiledProduct compile(const Reduction& reduction, GraphBuilder& graph) const override;
  void check(const Reduction& reduction, const ReductionRequest& request) const override;

 private:
  struct JoinedBins {
    std::shared_ptr<const Rebinning> around;
    std::shared_ptr<const Rebinning> along;
    std::shared_ptr<const BinWeights> weights;
  };

  void check_arrays() const;
  /// For a source whose rows are sums already.
  void fit_sum_to_source(const nlohmann::json& record, Changes changes);
  void prepare_rebinning();
  /// From the weights of the saved bins.
  [[nodiscard]] JoinedBins join_bins(BinWeights weights) const;
  /// Rebins, and subtracts where the bins suit the background best.
  [[nodiscard]] BackgroundSteps last_steps(const Reduction& reduction, GraphBuilder& graph) const;

  const SavedBins& source_;
  SavedFeed& feed_;
  BinnedProduct asked_;
  NewBins bins_;
  SavedFrames frames_;
  /// `normalization` is a part of each pixel's weight.
  double weight_factor_;
  /// Each is null if that axis stays.
  std::shared_ptr<const Rebinning> around_;
  std::shared_ptr<const Rebinning> along_;
  std::shared_ptr<const BinWeights> weights_;
  bool background_has_old_slices_ = false;
  std::optional<std::uint64_t> background_series_;
  bool keeps_rows_ = false;
  /// That of `asked_` with the `last_steps`. The steps of the one graph that it is compiled for refer to it.
  mutable Finishing finishing_;
};

}  // namespace ringstream
