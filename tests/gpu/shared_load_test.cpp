// Which buffers the lowerings of one plan share.

#include "backend/gpu/shared_load.h"

#include <gtest/gtest.h>

namespace ridge::test {
namespace {

using gpu::BufferId;
using gpu::Content;

TEST(BufferMerger, ConstantsAreMatchedByContentInAnyOrder) {
  gpu::Resources first;
  first.add_constants({1});
  first.add_constants({2});
  gpu::Resources second;
  second.add_constants({3});
  second.add_constants({2});
  second.add_constants({1});
  gpu::BufferMerger merger;
  EXPECT_EQ(merger.add(first, {}), (std::vector<BufferId>{0, 1}));
  EXPECT_EQ(merger.add(second, {}), (std::vector<BufferId>{2, 1, 0}));
}

TEST(BufferMerger, OneOpsExtraRequestShiftsNoOtherOps) {
  const auto lower = [](uint32_t first_ops_requests) {
    gpu::Resources resources;
    resources.enter_op(0);
    for (uint32_t i = 0; i < first_ops_requests; ++i) resources.add({Content::Slots, 64});
    resources.enter_op(1);
    resources.add({Content::Slots, 64});
    return resources;
  };
  gpu::BufferMerger merger;
  EXPECT_EQ(merger.add(lower(1), {}), (std::vector<BufferId>{0, 1}));
  EXPECT_EQ(merger.add(lower(2), {}), (std::vector<BufferId>{0, 2, 1}));
}

TEST(BufferMerger, ScratchIsMatchedByItsNumberAndGrows) {
  gpu::Resources first;
  first.add({.bytes = 16});
  first.scratch(0, 32);
  gpu::Resources second;
  second.scratch(0, 64);
  second.add({.bytes = 16});
  gpu::BufferMerger merger;
  merger.add(first, {});
  EXPECT_EQ(merger.add(second, {}), (std::vector<BufferId>{1, 0}));
  EXPECT_EQ(std::move(merger).finish().need().scratch, 16U + 64);
}

TEST(BufferMerger, WhatOtherPreparationsFillIsNotShared) {
  gpu::Resources resources;
  const BufferId weights = resources.add_constants({1});
  const BufferId derived = resources.add({Content::Weights, 64});
  const auto by = [&](std::string_view shader) {
    return gpu::Dispatches{{.pipeline = {shader}, .bindings = {{weights, false}, {derived, true}}}};
  };
  gpu::BufferMerger merger;
  EXPECT_EQ(merger.add(resources, by("one")), (std::vector<BufferId>{0, 1}));
  EXPECT_EQ(merger.add(resources, by("other")), (std::vector<BufferId>{0, 2}));
  EXPECT_EQ(merger.add(resources, by("one")), (std::vector<BufferId>{0, 1}));
}

}  // namespace
}  // namespace ridge::test
