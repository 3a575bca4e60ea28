// decode_image [WIDTH HEIGHT FILTER] < IMAGE > PPM, for comparison with Pillow. FILTER is a Resampling's number.

#include <iostream>
#include <string>

#include "base/error.h"
#include "base/text_file.h"
#include "image/image_file.h"
#include "image/resize.h"

int main(int count, char** words) try {
  using namespace ridge;
  const ImageFile file(read_start_of_file("-", kLargestImageFile + 1));
  Picture picture = file.decode();
  if (picture.size != file.size()) throw Error("the header and the pixels disagree about the size");
  if (count == 4) {
    const auto number = [&](int index) { return static_cast<uint32_t>(std::stoul(words[index])); };
    picture = resized(picture, {number(1), number(2)}, static_cast<Resampling>(number(3)));
  }
  std::cout << "P6 " << picture.size.width << ' ' << picture.size.height << " 255\n";
  std::cout.write(reinterpret_cast<const char*>(picture.rgb.data()), std::ssize(picture.rgb));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what();
  return dynamic_cast<const ridge::InputError*>(&error) != nullptr ? 2 : 1;
}
