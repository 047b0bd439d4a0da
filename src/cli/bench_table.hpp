#pragma once

// The report of `uvcoll bench` as a table. As in nccl-tests, every line but a row starts with "#".

#include <string>

#include "cli/output.hpp"

namespace uvcoll::cli {

std::string table_head(const Json& report, bool overlap);
std::string table_last_row(const Json& report);
std::string table_foot(const Json& report);

}  // namespace uvcoll::cli
