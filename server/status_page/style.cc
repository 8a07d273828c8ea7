#include "server/status_page/pages.h"

namespace tenon::status_page {

const char kStyle[] = R"css(
:root {
  --page: #fff; --ink: #1c2128; --faint: #5b6570; --rule: #dde2e7; --shade: #f4f6f8;
  --accent: #1f63b5; --good: #17703a; --bad: #bd2430; --wait: #8a5b00;
  color-scheme: light dark;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #14181d; --ink: #dfe5ec; --faint: #97a2ae; --rule: #303841; --shade: #1d232a;
    --accent: #6cb0ff; --good: #56c878; --bad: #ff7b7b; --wait: #e0b04a;
  }
}

body { margin: 0; background: var(--page); color: var(--ink); font: 14px/1.45 system-ui, sans-serif; }
nav { display: flex; gap: 1.5em; padding: .7em 1.5em; background: var(--shade); }
nav span { margin-left: auto; color: var(--faint); }
main { max-width: 90em; margin: auto; padding: .2em 1.5em 2em; overflow-wrap: anywhere; }
h1 { font-size: 1.5em; margin: .8em 0 .5em; }
h2 { font-size: 1.15em; margin: 1.5em 0 .4em; }
h3 { font-size: 1em; margin: .9em 0 .3em; }
a { color: var(--accent); text-decoration: none; }
a:hover { text-decoration: underline; }
code, pre { font: 12.5px/1.45 ui-monospace, Menlo, Consolas, monospace; }
pre { margin: 0; white-space: pre-wrap; }
pre.error { margin-top: 1em; padding: .8em; border-left: 3px solid var(--bad); background: var(--shade); }
.aside { margin: .5em 0; color: var(--faint); }

.wide { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25em 1em .25em 0; border-bottom: 1px solid var(--rule); text-align: left; vertical-align: top; }
th, dt { color: var(--faint); font-weight: normal; }
th, td { white-space: nowrap; }
td:last-child { width: 100%; min-width: 12em; white-space: normal; }
dl { display: grid; grid-template-columns: 7.5em 1fr; gap: .1em 1em; margin: 0; }
dd { margin: 0; }
form { display: flex; gap: .5em; margin-bottom: .8em; }
input, button { padding: .35em .7em; font: inherit; }
input { flex: 0 1 32em; min-width: 0; }

.badge { margin-right: .4em; padding: 0 .55em; border: 1px solid; border-radius: 1em; color: var(--faint); font-size: 12px; font-weight: normal; white-space: nowrap; }
h1 .badge { vertical-align: middle; }
.done, .passed, .free { color: var(--good); }
.failed, .differs, .unhealthy { color: var(--bad); }
.compiling, .running, .busy { color: var(--accent); }
.queued, .emulated { color: var(--wait); }

.columns { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(30em, 100%), 1fr)); gap: 0 2.5em; }
.picture { max-height: 44em; overflow: auto; border: 1px solid var(--rule); background: #fff; }
.picture img { display: block; margin: auto; }
.bar { width: 100%; min-width: 7em; height: .75em; fill: var(--accent); }
.histogram { max-width: 100%; margin-top: .5em; fill: var(--accent); text-anchor: middle; }
.histogram text, .chart text { fill: var(--faint); font-size: 11px; }
.chart { max-width: 68em; }
.chart path { fill: none; stroke: currentColor; stroke-width: 1.5; }
.chart circle { fill: currentColor; }
.chart a { color: inherit; }
.chart .grid path { stroke: var(--rule); stroke-width: 1; }
.chart .step path { stroke-dasharray: 4 3; stroke-width: 1; }
.chart .step text { fill: currentColor; font-weight: bold; }
.chart .slower { color: var(--bad); } .chart .faster { color: var(--good); }
.legend { margin: 0; padding: 0 0 0 5em; list-style: "\25CF  "; }
.legend span { color: var(--ink); }
.line0 { color: #0077bb; } .line1 { color: #ee7733; } .line2 { color: #009988; }
.line3 { color: #ee3377; } .line4 { color: #33bbee; } .line5 { color: #cc3311; }
)css";

}  // namespace tenon::status_page
