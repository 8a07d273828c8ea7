#include "server/status_page/html.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text/markup.h"
#include "base/version.h"

namespace tenon::status_page {
namespace {

std::string Pixels(double value) { return absl::StrFormat("%.1f", value); }

bool HasNoEndTag(std::string_view name) {
  return name == "img" || name == "input" || name == "link" || name == "meta";
}

Html Cells(const char* tag, const Row& row) {
  Html cells;
  for (const Html& cell : row) cells += Tag(tag, {}, cell);
  return Tag("tr", {}, cells);
}

}  // namespace

Html::Html(const std::string& text) : markup_(Escape(text).xml) {}

Html Tag(const char* name, std::initializer_list<Attribute> attributes, const Html& content) {
  Html html;
  absl::StrAppend(&html.markup_, "<", name);
  for (const auto& [key, value] : attributes)
    absl::StrAppend(&html.markup_, " ", key, "=\"", Escape(value).xml, "\"");
  absl::StrAppend(&html.markup_, ">", content.markup_);
  if (!HasNoEndTag(name)) absl::StrAppend(&html.markup_, "</", name, ">");
  return html;
}

Html Link(std::string url, const Html& content) {
  return Tag("a", {{"href", std::move(url)}}, content);
}

std::string InQuery(std::string_view text) {
  std::string value;
  for (const unsigned char c : text) {
    const bool is_plain = absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
    value += is_plain ? std::string(1, static_cast<char>(c)) : absl::StrFormat("%%%02X", c);
  }
  return value;
}

Html Join(std::initializer_list<Html> parts) {
  Html whole;
  for (const Html& part : parts) whole += part;
  return whole;
}

Html Section(const char* id, const Html& title, const Html& content) {
  if (content.empty()) return {};
  return Tag("section", {{"id", id}}, Join({Tag("h2", {}, title), content}));
}

Html Aside(const Html& content) { return Tag("p", {{"class", "aside"}}, content); }

Html Table(const Row& headings, const std::vector<Row>& rows) {
  Html body;
  for (const Row& row : rows) body += Cells("td", row);
  return Tag(
      "div", {{"class", "wide"}},
      Tag("table", {}, Join({Tag("thead", {}, Cells("th", headings)), Tag("tbody", {}, body)})));
}

Html Facts(const std::vector<Fact>& facts) {
  Html list;
  for (const auto& [term, value] : facts) {
    if (!value.empty()) list += Join({Tag("dt", {}, term), Tag("dd", {}, value)});
  }
  return Tag("dl", {}, list);
}

Html Bar(double start, double end) {
  constexpr double kLeastWidth = 0.005;
  return Tag("svg",
             {{"class", "bar"},
              {"viewBox", "0 0 1 1"},
              {"preserveAspectRatio", "none"},
              {"aria-hidden", "true"}},
             Tag("rect",
                 {{"x", absl::StrCat(std::min(start, 1 - kLeastWidth))},
                  {"width", absl::StrCat(std::max(end - start, kLeastWidth))},
                  {"height", "1"}},
                 {}));
}

Html SvgText(double x, double y, const char* anchor, const std::string& text) {
  return Tag("text", {{"x", Pixels(x)}, {"y", Pixels(y)}, {"text-anchor", anchor}}, text);
}

Html SvgDot(double x, double y, double radius, const Html& content) {
  return Tag("circle", {{"cx", Pixels(x)}, {"cy", Pixels(y)}, {"r", Pixels(radius)}}, content);
}

std::string Document(const std::string& title, const Html& body, bool is_live) {
  const Html head = Join({
      Tag("meta", {{"charset", "utf-8"}}, {}),
      Tag("meta", {{"name", "viewport"}, {"content", "width=device-width, initial-scale=1"}}, {}),
      is_live ? Tag("meta", {{"http-equiv", "refresh"}, {"content", "5"}}, {}) : Html(),
      Tag("title", {}, title + " - Tenon"),
      Tag("link", {{"rel", "stylesheet"}, {"href", "style.css"}}, {}),
      Tag("link", {{"rel", "icon"}, {"href", "data:,"}}, {}),  // Or the browser asks for one.
  });
  const Html navigation =
      Tag("nav", {},
          Join({Tag("b", {}, "Tenon"), Link("./", "Farm"), Link("jobs", "Jobs"),
                Tag("span", {}, absl::StrCat("version ", kVersion, "; times are UTC"))}));
  const Html page =
      Join({Tag("head", {}, head), Tag("body", {}, Join({navigation, Tag("main", {}, body)}))});
  return absl::StrCat("<!DOCTYPE html>\n", Tag("html", {{"lang", "en"}}, page).markup(), "\n");
}

}  // namespace tenon::status_page
