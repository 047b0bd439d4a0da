#include "join/texts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>
#include <uvcoll/errors.hpp>

#include "base/fields.hpp"
#include "join/quote.hpp"
#include "transport/tcp/handshake.hpp"

namespace uvcoll::detail {
namespace {

constexpr std::size_t id_digits = 16;
constexpr std::size_t longest_host_name = 64;
constexpr std::size_t most_addresses = 16;
constexpr std::size_t longest_report = 400;
constexpr std::size_t most_blocked = 64;

/// Launchers' protocols give a meaning to the rest.
bool may_be_sent(char c) { return c > ' ' && c <= '~' && c != '=' && c != ';'; }

/// What stands in for the characters of a reason or a name that a field cannot hold.
constexpr std::string_view unsendable = " ,;=!";
constexpr std::string_view stand_ins = "~^|#&";

std::string translated(std::string_view text, std::string_view from, std::string_view to) {
  std::string result(text);
  for (char& c : result) {
    if (const std::size_t index = from.find(c); index != std::string_view::npos) c = to[index];
    if (c < ' ' || c > '~') c = '?';
  }
  return result;
}

std::string to_field(std::string_view text) { return translated(text, unsendable, stand_ins); }
std::string from_field(std::string_view field) { return translated(field, stand_ins, unsendable); }

std::string head_of(int rank, std::string_view kind) {
  return fmt::format("uvcoll,{},{},{}", protocol_version, rank, kind);
}

/// One of the strings that an exchange returned, in fields. Whatever is amiss, it throws.
class ReturnedText {
 public:
  ReturnedText(const Texts& texts, std::size_t place, int own_rank)
      : text_(texts[place]), place_(place) {
    require(text_.size() <= longest_text && std::ranges::all_of(text_, may_be_sent));
    fields_ = fields_of(text_, ",");
    require(take() == "uvcoll");
    const int version = take_number<int>();
    rank = take_number<int>();
    if (version != protocol_version) throw MismatchError(versions_differ(rank, version, own_rank));
    kind = take();
    require(rank >= 0 && rank < max_ranks &&
            (kind == "is" || kind == "at" || kind == "tried" || kind == "failed"));
  }

  [[nodiscard]] std::size_t fields_left() const { return fields_.size() - taken_; }

  std::string_view take() {
    require(fields_left() != 0);
    return fields_[taken_++];
  }

  template <class T>
  T take_number() {
    return required(number_in<T>(take()));
  }

  bool take_switch() { return take_number<int>() != 0; }

  std::uint64_t take_id() {
    const std::string_view digits = take();
    require(digits.size() == id_digits);
    return required(number_in<std::uint64_t>(digits, 16));
  }

  template <class T>
  [[nodiscard]] T required(const std::optional<T>& value) const {
    require(value.has_value());
    return *value;
  }

  void require(bool holds) const {
    if (holds) return;
    throw Error(fmt::format("the exchange returned junk for rank {}: {}", place_, quote(text_)));
  }

  int rank;
  std::string_view kind;

 private:
  std::string_view text_;
  std::size_t place_;
  std::vector<std::string_view> fields_;
  std::size_t taken_ = 0;
};

[[noreturn]] void throw_stale(int rank) {
  throw MismatchError(
      fmt::format("the exchange returned a stale text for rank {}, from an earlier call or another "
                  "job; each call must return what the ranks gave in that call",
                  rank));
}

[[noreturn]] void throw_out_of_order(int rank, std::size_t place) {
  throw MismatchError(
      fmt::format("the exchange returned rank {}'s text in the place of rank {}'s; it must return "
                  "them in the order of the ranks",
                  rank, place));
}

void check_count(const Texts& texts, int world) {
  if (std::ssize(texts) == world) return;
  throw MismatchError(fmt::format("the exchange returned {} string{} for a world of {}",
                                  texts.size(), texts.size() == 1 ? "" : "s", world));
}

Introduction read_introduction(ReturnedText text) {
  if (text.kind != "is") throw_stale(text.rank);
  Introduction other{
      text.rank,      text.take_number<int>(), text.take_switch(),      text.take_switch(),
      text.take_id(), text.take_id(),          std::string(text.take())};
  text.require(text.fields_left() == 0 && other.nonce.size() == 2 * sizeof(Secret) &&
               other.nonce.find_first_not_of("0123456789abcdef") == std::string::npos);
  return other;
}

/// For the rounds after the first: `read` takes the fields between a text's kind and its job.
template <class Read>
auto read_each(const Texts& texts, std::string_view kind, JobId job, int world, int own_rank,
               Read read) {
  check_count(texts, world);
  std::vector<std::invoke_result_t<Read, ReturnedText&>> all;
  for (std::size_t place = 0; place != texts.size(); ++place) {
    ReturnedText text(texts, place, own_rank);
    if (text.rank != static_cast<int>(place)) throw_out_of_order(text.rank, place);
    if (text.kind == "failed") {
      throw GaveUp(text.rank, fmt::format("rank {} could not join: {}", text.rank,
                                          without_secrets(from_field(text.take()))));
    }
    if (text.kind != kind) throw_stale(text.rank);
    all.push_back(read(text));
    if (text.take_id() != job) throw_stale(text.rank);
  }
  return all;
}

/// Before the count, since a differing world is the likelier cause of a wrong one.
void check_worlds(const Texts& texts, const Introduction& own) {
  for (std::size_t place = 0; place != texts.size(); ++place) {
    if (!texts[place].starts_with("uvcoll,")) continue;
    const Introduction other = read_introduction({texts, place, own.rank});
    if (other.world != own.world) {
      throw MismatchError(worlds_differ(other.rank, other.world, own.rank, own.world));
    }
  }
}

}  // namespace

std::string write_introduction(const Introduction& own) {
  return fmt::format("{},{},{:d},{:d},{:016x},{:016x},{}", head_of(own.rank, "is"), own.world,
                     own.encrypts, own.survives, own.kernel, own.host, own.nonce);
}

std::vector<Introduction> read_introductions(const Texts& texts, const Introduction& own) {
  check_worlds(texts, own);
  check_count(texts, own.world);
  std::vector<Introduction> ranks;
  std::set<int> seen;
  for (std::size_t place = 0; place != texts.size(); ++place) {
    const int rank = ranks.emplace_back(read_introduction({texts, place, own.rank})).rank;
    if (!seen.insert(rank).second) throw MismatchError(duplicate_rank(rank));
  }
  for (std::size_t place = 0; place != ranks.size(); ++place) {
    if (ranks[place].rank != static_cast<int>(place)) throw_out_of_order(ranks[place].rank, place);
  }
  if (texts[static_cast<std::size_t>(own.rank)] != write_introduction(own)) {
    throw MismatchError(
        fmt::format("the exchange returned another text for rank {0} than this rank gave: it is "
                    "stale, from an earlier call, or there is a duplicate rank {0}",
                    own.rank));
  }
  SharedSwitches switches;
  for (const Introduction& rank : ranks) {
    if (const auto complaint = switches.add(rank.rank, rank.encrypts, rank.survives)) {
      throw MismatchError(*complaint);
    }
  }
  return ranks;
}

std::string write_address(int rank, JobId job, const PeerAddress& address) {
  std::string text = fmt::format("{},{:016x},{},{},{:d},{}", head_of(rank, "at"), address.host,
                                 to_field(address.host_name.substr(0, longest_host_name)),
                                 address.port, address.shares_memory, address.vote_port);
  const std::size_t count = std::min(address.addresses.size(), most_addresses);
  for (const IpAddress& ip : std::span(address.addresses).first(count)) text += ',' + ip.text();
  return fmt::format("{},{:016x}", text, job);
}

std::string write_failure(int rank, std::string_view reason) {
  return fmt::format("{},{}", head_of(rank, "failed"), to_field(reason)).substr(0, longest_text);
}

std::vector<PeerAddress> read_addresses(const Texts& texts, JobId job, int world, int own_rank) {
  return read_each(texts, "at", job, world, own_rank, [](ReturnedText& text) {
    PeerAddress address{
        text.take_id(),     from_field(text.take()),          text.take_number<std::uint16_t>(), {},
        text.take_switch(), text.take_number<std::uint16_t>()};
    while (text.fields_left() > 1) {
      address.addresses.push_back(text.required(IpAddress::parse(std::string(text.take()))));
    }
    return address;
  });
}

std::string write_findings(int rank, JobId job, const Findings& findings) {
  std::string text = fmt::format("{},{:d},{}", head_of(rank, "tried"), findings.inconclusive,
                                 to_field(findings.report.substr(0, longest_report)));
  const std::size_t count = std::min(findings.blocked.size(), most_blocked);
  for (const int other : std::span(findings.blocked).first(count))
    text += fmt::format(",{}", other);
  return fmt::format("{},{:016x}", text, job);
}

std::vector<Findings> read_findings(const Texts& texts, JobId job, int world, int own_rank) {
  return read_each(texts, "tried", job, world, own_rank, [world](ReturnedText& text) {
    Findings findings;
    findings.inconclusive = text.take_switch();
    findings.report = without_secrets(from_field(text.take()));
    while (text.fields_left() > 1) {
      const int other = findings.blocked.emplace_back(text.take_number<int>());
      text.require(other >= 0 && other < world);
    }
    return findings;
  });
}

std::string versions_differ(int rank, int version, int own_rank) {
  return fmt::format(
      "rank {} speaks protocol version {} and rank {} speaks {}; build all ranks with one release",
      rank, version, own_rank, protocol_version);
}

std::string worlds_differ(int rank, int world, int own_rank, int own_world) {
  return fmt::format("rank {} has a world size of {}, but rank {} has {}", rank, world, own_rank,
                     own_world);
}

std::string duplicate_rank(int rank) {
  return fmt::format("duplicate rank: two processes are both rank {}", rank);
}

std::optional<std::string> SharedSwitches::add(int rank, bool encrypts, bool survives) {
  by_encrypt_[encrypts ? 1 : 0] = by_survive_[survives ? 1 : 0] = rank;
  if (const auto [off, on] = by_encrypt_; off && on) {
    return fmt::format(
        "rank {} encrypts its connections, but rank {} does not; give every rank the same "
        "UVCOLL_ENCRYPT (Options::encrypt)",
        *on, *off);
  }
  if (const auto [off, on] = by_survive_; off && on) {
    return fmt::format(
        "rank {} is set to survive a loss, but rank {} is not; give every rank the same "
        "UVCOLL_SURVIVE (Options::survive)",
        *on, *off);
  }
  return std::nullopt;
}

}  // namespace uvcoll::detail
