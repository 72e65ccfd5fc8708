// Decodes a window of a JPEG file, with a libjpeg-turbo that another package has loaded.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "rows.h"

namespace plait::pixels {

// libjpeg-turbo's numbers for them.
enum class ColourSpace { kGrey = 1, kRgb = 6, kBgr = 8 };

struct JpegWindow {
  int64_t height, width;  // of the whole image
  Span rows, columns;
  ColourSpace space;
};

struct JpegFunctions;

class JpegLibrary {
 public:
  // The libjpeg that this loaded shared object has or links to, if it can crop and skip rows.
  static std::optional<JpegLibrary> linked_to(const char* path);

  // The window, with the pixels that it has in the whole image. Its rows lie in `memory`, and may
  // be as far apart as the whole image's. Nothing if the file has several scans, is damaged above
  // the window's end, or has any marker below it that decoding the whole could stumble over.
  std::optional<Rows<uint8_t>> decode(std::span<const uint8_t> file, const JpegWindow& window,
                                      std::span<uint8_t> memory) const;

 private:
  std::shared_ptr<const JpegFunctions> functions_;
};

}  // namespace plait::pixels
