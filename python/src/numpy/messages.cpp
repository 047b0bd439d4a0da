// The sends and receives of `uvcoll.Comm`.

#include <uvcoll/promise.hpp>

#include "numpy/call_builder.hpp"

namespace uvcoll::python {
namespace {

using namespace nb::literals;
using detail::Kind;

template <bool copies>
nb::object send(Self self, nb::handle x, int dst, int tag) {
  CallBuilder builder(self, Kind::send, dst, tag);
  builder.call.owning = copies;
  const NdArray in = builder.input(x);
  builder.read(copies ? in.copy() : in);
  return builder.post({.shape = in.shape()});
}

/// A future for a message that an earlier receive has left, if one fits.
nb::object take_unread(const Self& self, PyFuture::Receive wanted, const NdArray& room) {
  if (nb::len(self.p->unread) == 0) return {};
  nb::object value = nb::module_::import_("uvcoll._unread")
                         .attr("take_unread")(self.p->unread, wanted.source, wanted.tag,
                                              room ? room.object() : nb::none());
  if (value.is_none()) return {};
  nb::object result = new_future(self.h);
  PyFuture& future = *nb::inst_ptr<PyFuture>(result);
  Promise<> done;
  done.set_value();
  future.call.adopt(done.get_future());
  // It may be given up in turn, and its message then keeps its place.
  future.receive = {wanted.source, wanted.tag, nb::cast<std::uint64_t>(value[0])};
  future.kept.value = room.object();
  future.make_value = [taken = nb::object(value[1])](Received) { return taken; };
  return result;
}

nb::object receive(const Self& self, Kind kind, int src, int tag, nb::handle out) {
  CallBuilder builder(self, kind, src, tag);
  const bool from_any = kind == Kind::recv_any;
  const NdArray room = out.is_none() ? NdArray() : builder.output(out);
  PostedCall::check(self.p->get(), builder.call);
  const PyFuture::Receive wanted{from_any ? PyFuture::Receive::any_source : src, tag,
                                 ++self.p->receives};
  if (nb::object unread = take_unread(self, wanted, room)) return unread;

  builder.future().receive = wanted;
  if (room) {
    builder.write(room);
    builder.yield([from_any](Received received) {
      return from_any ? support("Received")(received.source, received.count)
                      : nb::int_(received.count);
    });
  } else {
    builder.call.element = {1, detail::any_type};
    builder.yield([&got = builder.write_new(), from_any](Received received) {
      const nb::object values =
          NdArray::over(got.data.get(), got.data, got.element, got.shape).object();
      return from_any ? support("Message")(received.source, values) : values;
    });
  }
  return builder.post();
}

nb::object recv(Self self, int src, int tag, nb::handle out) {
  return receive(self, Kind::recv, src, tag, out);
}

nb::object recv_any(Self self, int tag, nb::handle out) {
  return receive(self, Kind::recv_any, 0, tag, out);
}

}  // namespace

void bind_messages(nb::class_<PyComm>& comm) {
  const auto x = "x"_a.none();
  const auto tag = "tag"_a = 0;
  const auto out = "out"_a = nb::none();
  comm.def("send", send<true>, x, "dst"_a, tag, "Sends a copy of `x`, with its dtype and shape.")
      .def("send_from", send<false>, x, "dst"_a, tag,
           "Sends `x` itself, which must not change until the future is done.")
      .def("recv", recv, "src"_a, tag, nb::kw_only(), out,
           "The next message from `src` with this tag. With `out`, which may be longer, it yields "
           "the number of elements.")
      .def("recv_any", recv_any, tag, nb::kw_only(), out,
           "The next message with this tag from any rank, as a Message; with `out`, a Received.");
}

}  // namespace uvcoll::python
