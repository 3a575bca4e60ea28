// Chooses the proxy for an address.

#pragma once

#include <optional>
#include <string_view>

#include "base/system_proxy.h"
#include "hub/url.h"

namespace ridge::hub {

// From the standard variables, or else from the system's settings. Throws InputError for one that Ridge cannot use.
std::optional<Url> proxy_for(const Url& url);

// From those settings alone.
std::optional<Url> proxy_for(const Url& url, const SystemProxy& settings);

// Whether a list in the form of `no_proxy` covers the address.
bool bypasses_proxy(const Url& url, std::string_view list);

}  // namespace ridge::hub
