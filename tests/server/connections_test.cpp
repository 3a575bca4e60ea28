#include "server/connections.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>

namespace ridge::server {
namespace {

using State = Connections::State;

// Stays in one state until it is cut.
struct Client {
  void connect(Connections& connections, State state) {
    connections.add({.serve =
                         [this, &connections, state] {
                           connections.enter(state);
                           settled.set_value();
                           release.get_future().wait();
                         },
                     .cut =
                         [this] {
                           was_cut = true;
                           release.set_value();
                         },
                     .close = [this] { is_closed = true; }});
    if (!is_closed) settled.get_future().wait();
  }

  std::promise<void> settled, release;
  std::atomic<bool> was_cut = false, is_closed = false;
};

TEST(Connections, ANewOneDisplacesTheLongestWaitForAClientButNeverWork) {
  Connections connections(3);
  Client working, stalled, idle, second_worker, third_worker, surplus;
  working.connect(connections, State::Working);
  stalled.connect(connections, State::Sending);
  idle.connect(connections, State::Receiving);

  second_worker.connect(connections, State::Working);
  EXPECT_TRUE(stalled.was_cut);
  EXPECT_FALSE(idle.was_cut);
  third_worker.connect(connections, State::Working);
  EXPECT_TRUE(idle.was_cut);
  surplus.connect(connections, State::Receiving);
  EXPECT_TRUE(surplus.is_closed);
  EXPECT_FALSE(working.was_cut || second_worker.was_cut || third_worker.was_cut);

  connections.cut_all();
  EXPECT_TRUE(working.is_closed && stalled.is_closed && idle.is_closed && third_worker.is_closed);
}

}  // namespace
}  // namespace ridge::server
