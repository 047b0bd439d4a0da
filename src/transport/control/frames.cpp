#include "transport/control/frames.hpp"

#include <utility>

#include "transport/network.hpp"

namespace uvcoll::detail {

void append_parcel(Encoded& frame, const Parcel& parcel) {
  encode(frame, parcel.from);
  encode(frame, parcel.to);
  encode(frame, parcel.notice);
}

std::vector<Parcel> parcels_in(Bytes frame, int world) {
  std::vector<Parcel> parcels;
  for (Reader in(frame); !in.done();) {
    Parcel parcel{decode<int>(in), decode<int>(in), decode<Encoded>(in)};
    Reader::require(parcel.from >= Network::supervisor && parcel.from < world && parcel.to >= 0 &&
                    parcel.to < world);
    parcels.push_back(std::move(parcel));
  }
  return parcels;
}

}  // namespace uvcoll::detail
