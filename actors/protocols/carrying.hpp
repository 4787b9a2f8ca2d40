#pragma once

#include "actors/wire.hpp"

namespace troupe {

struct Meet;

/// Take this message to an actor on another node.
struct Dispatch {
  caf::actor to;
  caf::message message;
  auto fields() { return std::tie(to, message); }
};

/// A message without its large arrays, whose bytes follow as `Piece`s.
struct Parcel {
  struct Gap {
    size_t position = 0;  ///< Among the message's arrays.
    DType type = DType::u8;
    Shape shape;
    auto fields() { return std::tie(position, type, shape); }
  };

  caf::actor_id stream = 0;
  Dispatch rest;
  std::vector<Gap> gaps;
  auto fields() { return std::tie(stream, rest, gaps); }
};

struct Piece {
  caf::actor_id stream = 0;
  Array bytes;
  auto fields() { return std::tie(stream, bytes); }
};

/// After a parcel's last piece, this means that the message is in its receiver's mailbox.
struct PieceTaken {
  caf::actor_id stream = 0;
  auto fields() { return std::tie(stream); }
};

using CourierActor = caf::typed_actor<Takes<Meet>, Takes<Dispatch>, Takes<Parcel>, Answers<Piece, PieceTaken>,
                                      Takes<PieceTaken>>;

/// The courier of a node that is now linked to this one.
struct Meet {
  CourierActor courier;
  auto fields() { return std::tie(courier); }
};

/// Sends a message that may be large. On one node it is shared; to another it goes by courier.
/// Messages that one actor posts to another arrive in order, but a plain send may overtake them.
template <class Self, class Receiver, class Message>
void post(Self* self, const CourierActor& courier, const Receiver& to, Message message) {
  if (!to) return;
  if (to.node() == self->node()) return self->send(to, std::move(message));
  self->send(courier, Dispatch{caf::actor_cast<caf::actor>(to), caf::make_message(std::move(message))});
}

}  // namespace troupe
