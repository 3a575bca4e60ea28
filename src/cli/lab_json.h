#pragma once

// What --json prints for the commands that examine a device or compare builds. Scripts rely on these names.

#include <span>

#include "lab/audit.h"
#include "lab/device_report.h"
#include "lab/doctor.h"
#include "lab/profile.h"
#include "runtime/api_record.h"
#include "tune/tuner.h"
#include "workshop/bisect.h"

namespace ridge {

void print_json(std::span<const AuditRow> rows, const DeviceInfo& device);
void print_json(const Tuning& tuning);
void print_json(const ApiComparison& comparison);
void print_json(const Diagnosis& diagnosis, const std::optional<DeviceReport>& device_report);
void print_json(std::span<const TestComparison> tests);
void print_json(const Bisection& bisection);

// In the Trace Event Format, with a track for each profile.
std::string trace_json(std::span<const Profile> profiles, const Plan& plan);

}  // namespace ridge
