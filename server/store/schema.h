// The tables of the job database, as steps for MigrationFrom.

#ifndef TENON_SERVER_STORE_SCHEMA_H_
#define TENON_SERVER_STORE_SCHEMA_H_

#include <span>

namespace tenon {

std::span<const char* const> SqliteMigrations();
std::span<const char* const> PostgresMigrations();

}  // namespace tenon

#endif  // TENON_SERVER_STORE_SCHEMA_H_
