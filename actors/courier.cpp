#include <deque>
#include <unordered_map>

#include <troupe/actors.hpp>

#include "actors/message_types.hpp"
#include "core/support/error.hpp"

namespace troupe {
namespace {

/// Smaller arrays stay in their message.
constexpr size_t large_bytes = 1 << 15;

class Courier {
 public:
  using Handle = CourierActor;

  explicit Courier(Handle::pointer self) : self_(self) {}

  Handle::behavior_type make_behavior() {
    self_->set_down_handler([this](const caf::down_msg& down) { peers_.erase(down.source.node()); });
    return {
        [this](const Meet& meet) { add(meet.courier); },
        [this](Dispatch& dispatch) { take(std::move(dispatch)); },
        [this](Parcel& parcel) { open(std::move(parcel)); },
        [this](const Piece& piece) { return fill(piece), PieceTaken{piece.stream}; },
        [this](const PieceTaken& taken) { on_taken(taken.stream); },
    };
  }

 private:
  /// What waits for one actor.
  struct Outgoing {
    std::deque<Dispatch> messages;
    std::deque<Array> pieces;
    size_t in_flight = 0;
  };

  struct Incoming {
    Dispatch dispatch;
    std::deque<std::span<std::byte>> gaps;
  };

  struct Peer {
    CourierActor courier;
    std::unordered_map<caf::actor_id, Outgoing> outgoing;
    std::unordered_map<caf::actor_id, Incoming> incoming;
  };

  void add(const CourierActor& courier) {
    if (!courier || courier.node() == self_->node()) return;
    peers_[courier.node()].courier = courier;
    self_->monitor(courier);
  }

  /// Null if the node has gone.
  Peer* find(const caf::node_id& node) {
    const auto found = peers_.find(node);
    return found == peers_.end() ? nullptr : &found->second;
  }

  Peer* sender() { return self_->current_sender() ? find(self_->current_sender()->node()) : nullptr; }

  void take(Dispatch dispatch) {
    Peer* peer = find(dispatch.to.node());
    if (!peer) return;
    const caf::actor_id stream = dispatch.to.id();
    peer->outgoing[stream].messages.push_back(std::move(dispatch));
    pump(*peer, stream);
  }

  void on_taken(caf::actor_id stream) {
    Peer* peer = sender();
    if (!peer) return;
    --peer->outgoing.at(stream).in_flight;
    pump(*peer, stream);
  }

  void pump(Peer& peer, caf::actor_id stream) {
    Outgoing& out = peer.outgoing.at(stream);
    // A message waits until the parcel before it has been delivered, or it could overtake that.
    for (; out.in_flight == 0 && out.pieces.empty() && !out.messages.empty(); out.messages.pop_front())
      begin(peer, std::move(out.messages.front()), out.pieces);
    for (; out.in_flight < pieces_in_flight && !out.pieces.empty(); out.pieces.pop_front()) {
      self_->send(peer.courier, Piece{stream, std::move(out.pieces.front())});
      ++out.in_flight;
    }
    if (out.in_flight == 0) peer.outgoing.erase(stream);
  }

  void begin(const Peer& peer, Dispatch dispatch, std::deque<Array>& pieces) {
    const std::vector<Array*> arrays = arrays_in(dispatch.message);
    std::vector<Parcel::Gap> gaps;
    size_t total = 0;
    for (size_t i = 0; i < arrays.size(); ++i) {
      total += arrays[i]->bytes().size();
      if (arrays[i]->bytes().size() >= large_bytes)
        gaps.push_back({i, arrays[i]->type(), arrays[i]->shape()});
    }
    if (total <= piece_bytes || gaps.empty()) return caf::anon_send(dispatch.to, std::move(dispatch.message));
    for (const Parcel::Gap& gap : gaps) {
      const Array array = std::exchange(*arrays[gap.position], {});
      const size_t size = array.bytes().size();
      for (size_t at = 0; at < size; at += piece_bytes)
        pieces.push_back(array.part(at, DType::u8, {std::min(piece_bytes, size - at)}));
    }
    const caf::actor_id stream = dispatch.to.id();
    self_->send(peer.courier, Parcel{stream, std::move(dispatch), std::move(gaps)});
  }

  void open(Parcel parcel) {
    Peer* peer = sender();
    if (!peer) return;
    Incoming& in = peer->incoming[parcel.stream] = {std::move(parcel.rest), {}};
    const std::vector<Array*> arrays = arrays_in(in.dispatch.message);
    for (const Parcel::Gap& gap : parcel.gaps)
      in.gaps.push_back((*arrays.at(gap.position) = Array(gap.type, gap.shape)).edit_bytes());
  }

  void fill(const Piece& piece) {
    Peer* peer = sender();
    if (!peer) return;
    Incoming& in = peer->incoming.at(piece.stream);
    const auto bytes = piece.bytes.bytes();
    std::span<std::byte>& gap = in.gaps.at(0);
    if (bytes.size() > gap.size()) fail("a piece of a message is larger than what was announced");
    std::ranges::copy(bytes, gap.begin());
    gap = gap.subspan(bytes.size());
    if (gap.empty()) in.gaps.pop_front();
    if (!in.gaps.empty()) return;
    caf::anon_send(in.dispatch.to, std::move(in.dispatch.message));
    peer->incoming.erase(piece.stream);
  }

  Handle::pointer self_;
  std::unordered_map<caf::node_id, Peer> peers_;
};

}  // namespace

CourierActor spawn_courier(caf::actor_system& system) {
  return spawn_actor<Courier>(system, Placement::shared);
}

}  // namespace troupe
