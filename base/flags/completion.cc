#include "base/flags/completion.h"

#include <algorithm>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"

namespace tenon {
namespace {

const CLI::Option* FindFlagWithValue(const CLI::App& command, const std::string& word) {
  for (const CLI::Option* option : command.get_options()) {
    if (word.starts_with('-') && option->check_name(word) && option->get_items_expected_max() > 0)
      return option;
  }
  return nullptr;
}

std::vector<const CLI::App*> CommandsOf(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App* command) { return !command->get_group().empty(); });
}

std::vector<std::string> ValuesOf(const CLI::Option* option, const Choices& choices) {
  const auto found = option == nullptr ? choices.end() : choices.find(option->get_name());
  return found == choices.end() ? std::vector<std::string>() : found->second;
}

// For a word that is no flag's value.
std::vector<std::string> WordsOf(const CLI::App& command, bool is_flag, const Choices& choices) {
  std::vector<std::string> words;
  for (const CLI::Option* option : command.get_options()) {
    if (is_flag && !option->get_positional()) words.push_back(option->get_name());
    if (!is_flag && option->get_positional())
      std::ranges::copy(ValuesOf(option, choices), std::back_inserter(words));
  }
  for (const CLI::App* below : CommandsOf(command)) words.push_back(below->get_name());
  return words;
}

}  // namespace

std::string Complete(const CLI::App& app, std::span<const std::string> words,
                     const Choices& choices) {
  if (words.empty()) return "";
  const CLI::App* command = &app;
  const CLI::Option* awaiting = nullptr;  // A flag whose value is next.
  for (const std::string& word : words.first(words.size() - 1)) {
    if (word == "=") continue;  // Bash makes a word of it.
    if (std::exchange(awaiting, nullptr) != nullptr) continue;
    awaiting = FindFlagWithValue(*command, word);
    for (const CLI::App* below : CommandsOf(*command)) {
      if (below->get_name() == word) command = below;
    }
  }

  const std::string start = words.back() == "=" ? "" : words.back();
  std::string lead;  // "--flag=", in a shell that keeps that with its value.
  if (const size_t equals = start.find('='); awaiting == nullptr && equals != std::string::npos) {
    awaiting = FindFlagWithValue(*command, start.substr(0, equals));
    lead = start.substr(0, equals + 1);
  }
  const bool is_value = awaiting != nullptr || !lead.empty();
  std::string lines;
  for (const std::string& word : is_value ? ValuesOf(awaiting, choices)
                                          : WordsOf(*command, start.starts_with('-'), choices)) {
    if ((lead + word).starts_with(start)) absl::StrAppend(&lines, lead, word, "\n");
  }
  return lines;
}

}  // namespace tenon
