// HTML in which users' text stays text: a string is escaped as it becomes Html, and only Tag
// makes markup.

#ifndef TENON_SERVER_STATUS_PAGE_HTML_H_
#define TENON_SERVER_STATUS_PAGE_HTML_H_

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::status_page {

struct Attribute {
  const char* name;
  std::string value;
};

class Html {
 public:
  Html() = default;
  // NOLINTBEGIN(google-explicit-constructor): text is what most of a page is.
  Html(const char* text) : Html(std::string(text)) {}
  Html(const std::string& text);
  // NOLINTEND(google-explicit-constructor)

  const std::string& markup() const { return markup_; }
  bool empty() const { return markup_.empty(); }

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }

 private:
  friend Html Tag(const char* name, std::initializer_list<Attribute> attributes,
                  const Html& content);

  std::string markup_;
};

Html Tag(const char* name, std::initializer_list<Attribute> attributes, const Html& content);

// `url` must be one of the server's own pages.
Html Link(std::string url, const Html& content);
// `text` as a value in a URL's query.
std::string InQuery(std::string_view text);

Html Join(std::initializer_list<Html> parts);
// Nothing, if there is no content.
Html Section(const char* id, const Html& title, const Html& content);
// A remark in small print.
Html Aside(const Html& content);

using Row = std::vector<Html>;
Html Table(const Row& headings, const std::vector<Row>& rows);

struct Fact {
  const char* term;
  Html value;
};
// Those that have a value.
Html Facts(const std::vector<Fact>& facts);

// A part of a whole. Both ends are shares of it, from 0 to 1.
Html Bar(double start, double end);

// Parts of a drawing. `anchor` is "start", "middle" or "end".
Html SvgText(double x, double y, const char* anchor, const std::string& text);
Html SvgDot(double x, double y, double radius, const Html& content);

// A whole page, with its navigation. A live one loads itself again every few seconds.
std::string Document(const std::string& title, const Html& body, bool is_live = false);

}  // namespace tenon::status_page

#endif  // TENON_SERVER_STATUS_PAGE_HTML_H_
