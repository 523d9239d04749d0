#pragma once

#include "pipeline/saving/series_writer.hpp"
#include "server/live/live_store.hpp"

namespace ringstream::live {

/// A service's results of one detector: those of its store, and from the saved file the rows that the store has
/// forgotten.
class ServedResults final : public Results {
 public:
  /// The origin is null for an operator's rows.
  using TakeRowsAndOrigin = std::function<void(const NewestRow&, const std::shared_ptr<const RowOrigin>&)>;

  /// `detector` is empty for a lone one, and for merged results. `saving` is null if nothing is saved.
  ServedResults(std::string detector, std::shared_ptr<const LiveStore> store, const SaveReport* saving)
      : detector_(std::move(detector)), store_(std::move(store)), saving_(saving) {}

  std::optional<Overview> overview(std::uint64_t& version) const override { return store_->overview(version); }
  std::optional<NewestRow> newest(const std::string& name, std::uint64_t& version) const override {
    return store_->newest(name, version);
  }
  std::optional<History> history(const std::string& name, std::uint64_t& version) const override {
    return store_->history(name, version);
  }
  [[nodiscard]] Progress progress() const override { return store_->progress(); }
  /// Only a single frame is looked for in the file, which the saver must wait for meanwhile.
  void read_rows(const std::string& name, const FrameStretch& frames, const TakeRows& take) const override;
  [[nodiscard]] std::optional<PixelFrame> frame_at(const MapPixel& pixel) const override {
    return store_->frame_at(pixel);
  }

  /// Hands over every row that came of those frames. If some are gone, it hands over none and returns false. Throws
  /// `InputError` if the file cannot be read.
  [[nodiscard]] bool read_all_rows(const std::string& name, const FrameStretch& frames,
                                   const TakeRowsAndOrigin& take) const;

  [[nodiscard]] const std::string& detector() const { return detector_; }
  [[nodiscard]] const LiveStore& store() const { return *store_; }

 private:
  /// Of frames that the store lacks, which go on to `last_lacking`. False if the file does not reach that far yet.
  [[nodiscard]] bool read_saved_rows(const std::string& name, const FrameStretch& frames, std::uint64_t last_lacking,
                                     const TakeRowsAndOrigin& take) const;

  /// `last_lacking` is absent if the series is known to be whole in the file.
  [[nodiscard]] bool read_file_once(const std::string& path, const std::string& name, const FrameStretch& frames,
                                    std::optional<std::uint64_t> last_lacking, const TakeRowsAndOrigin& take) const;

  const std::string detector_;
  const std::shared_ptr<const LiveStore> store_;
  const SaveReport* const saving_;
};

}  // namespace ringstream::live
