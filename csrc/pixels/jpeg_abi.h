// As much of libjpeg's binary interface as decoding needs, since wheels bring no headers.
//
// These leading fields are the same in versions 62, 70 and 80, which are all that libjpeg-turbo
// has. Each version's structures go on differently, so `rest` leaves room.
#pragma once

#include <cstddef>
#include <cstdint>

namespace plait::pixels {

struct Decompressor;

// jpeg_error_mgr
struct JpegErrors {
  void (*error_exit)(Decompressor*);
  void (*emit_message)(Decompressor*, int level);
  void *output_message, *format_message, *reset_error_mgr;
  int msg_code;
  int msg_parm[20];
  void* rest[32];
};

// jpeg_source_mgr
struct JpegInput {
  const uint8_t* next_input_byte;
  size_t bytes_in_buffer;
};

// jpeg_decompress_struct
struct Decompressor {
  JpegErrors* err;
  void *mem, *progress, *client_data;
  int is_decompressor, global_state;
  JpegInput* src;
  unsigned image_width, image_height;
  int num_components, jpeg_color_space, out_color_space;
  void* rest[128];
};

struct JpegFunctions {
  JpegErrors* (*std_error)(JpegErrors*);
  void (*create)(Decompressor*, int version, size_t bytes);
  void (*destroy)(Decompressor*);
  void (*mem_src)(Decompressor*, const uint8_t*, unsigned long);
  int (*read_header)(Decompressor*, int require_image);
  int (*has_multiple_scans)(Decompressor*);
  int (*start_decompress)(Decompressor*);
  void (*crop_scanline)(Decompressor*, unsigned* left, unsigned* width);
  unsigned (*skip_scanlines)(Decompressor*, unsigned count);
  unsigned (*read_scanlines)(Decompressor*, uint8_t** rows, unsigned count);
  // What `create` must be told.
  int version;
  size_t decompressor_bytes;
};

}  // namespace plait::pixels
