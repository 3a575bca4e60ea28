#include "base/wddm.h"

#include <dxgi1_4.h>
#include <wrl/client.h>

#include <bit>
#include <map>
#include <mutex>

#include "base/windows/win32.h"

namespace ridge {
namespace {

using Microsoft::WRL::ComPtr;

ComPtr<IDXGIAdapter3> open_adapter(uint64_t luid) {
  ComPtr<IDXGIFactory4> factory;
  ComPtr<IDXGIAdapter3> adapter;
  if (SUCCEEDED(CreateDXGIFactory1(IID_PPV_ARGS(&factory))))
    factory->EnumAdapterByLuid(std::bit_cast<LUID>(luid), IID_PPV_ARGS(&adapter));
  return adapter;
}

// Opening one takes milliseconds, so they are kept. Nothing releases them, since DXGI may be gone when the program
// ends.
IDXGIAdapter3* adapter_of(uint64_t luid) {
  static std::mutex mutex;
  static std::map<uint64_t, IDXGIAdapter3*> adapters;
  const std::scoped_lock lock(mutex);
  const auto [place, is_new] = adapters.try_emplace(luid);
  if (is_new) place->second = open_adapter(luid).Detach();
  return place->second;
}

std::optional<WddmGpu::Share> share_of(IDXGIAdapter3& adapter, DXGI_MEMORY_SEGMENT_GROUP group) {
  DXGI_QUERY_VIDEO_MEMORY_INFO memory{};
  if (FAILED(adapter.QueryVideoMemoryInfo(0, group, &memory))) return {};
  return WddmGpu::Share{.budget = memory.Budget, .used = memory.CurrentUsage};
}

}  // namespace

std::optional<WddmGpu> find_wddm_gpu(uint64_t luid) {
  IDXGIAdapter3* adapter = luid == 0 ? nullptr : adapter_of(luid);
  if (adapter == nullptr) return {};
  const std::optional<WddmGpu::Share> local = share_of(*adapter, DXGI_MEMORY_SEGMENT_GROUP_LOCAL);
  const std::optional<WddmGpu::Share> non_local = share_of(*adapter, DXGI_MEMORY_SEGMENT_GROUP_NON_LOCAL);
  DXGI_ADAPTER_DESC1 description{};
  if (!local || !non_local || FAILED(adapter->GetDesc1(&description))) return {};
  ComPtr<IDXGIOutput> monitor;
  return WddmGpu{.local = *local,
                 .non_local = *non_local,
                 .dedicated_bytes = description.DedicatedVideoMemory + description.DedicatedSystemMemory,
                 .has_monitor = SUCCEEDED(adapter->EnumOutputs(0, &monitor))};
}

std::optional<WddmMachine> describe_wddm_machine() {
  WddmMachine machine;
  DWORD delay = 0;
  DWORD size = sizeof delay;
  if (RegGetValueW(HKEY_LOCAL_MACHINE, L"SYSTEM\\CurrentControlSet\\Control\\GraphicsDrivers", L"TdrDelay",
                   RRF_RT_REG_DWORD, nullptr, &delay, &size) == ERROR_SUCCESS) {
    machine.reset_seconds = delay;
  }
  MEMORYSTATUSEX memory{.dwLength = sizeof(MEMORYSTATUSEX)};
  machine.uncommitted_bytes = GlobalMemoryStatusEx(&memory) ? memory.ullAvailPageFile : UINT64_MAX;
  SYSTEM_POWER_STATUS power{};
  machine.on_battery = GetSystemPowerStatus(&power) && power.ACLineStatus == 0;
  return machine;
}

}  // namespace ridge
