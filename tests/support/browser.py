"""The web console in a real browser, handled as a person would."""

from urllib.parse import parse_qsl, urlencode, urlsplit

from playwright.sync_api import expect

from retroscope.rql.times import parse_time

_COLUMNS_WITH_COLOUR = """(canvas, [name, top, bottom, tolerance, faintest]) => {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(--${name})`;
  const wanted = getComputedStyle(probe).color.match(/\\d+/g).map(Number);
  probe.remove();
  const [y, height] = [top * canvas.height, (bottom - top) * canvas.height].map(Math.round);
  const { data } = canvas.getContext("2d").getImageData(0, y, canvas.width, height);
  const columns = new Set();
  for (let at = 0; at < data.length; at += 4) {
    const isNear = wanted.every((part, channel) => Math.abs(data[at + channel] - part) < tolerance);
    if (isNear && data[at + 3] > faintest) columns.add((at / 4) % canvas.width);
  }
  return [...columns].sort((a, b) => a - b).map((x) => x / canvas.width);
}"""

_NEXT_TEXT = """(place) => ({
  text: new Promise((resolve) => {
    new MutationObserver(() => resolve(place.textContent)).observe(place, { childList: true });
  }),
})"""


class Console:
    def __init__(self, page):
        self.page = page
        self.problems = []
        page.on("pageerror", lambda error: self.problems.append(error.stack))
        page.on("console", lambda said: "Content Security" in said.text and self.problems.append(said.text))
        page.on("request", self._check_host)

    def _check_host(self, request):
        if urlsplit(request.url).hostname != "127.0.0.1":
            self.problems.append(request.url)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def open(self, server, query=None, **fields):
        self.page.goto(f"{server.url}/?{urlencode({'q': query, **fields} if query else fields)}")
        self.settle()

    def run(self, query):
        self["#query"].fill(query)
        with self.page.expect_response("**/outline"):
            self["#query"].press("Control+Enter")

    def settle(self):
        self.page.wait_for_selector("#timeline[aria-busy=false]")

    def copy_link(self):
        """The button says "Copied" only for a moment, so the page itself watches for that."""
        self.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        watched = self["#share"].evaluate_handle(_NEXT_TEXT)
        self["#share"].click()
        assert watched.evaluate("({ text }) => text") == "Copied"
        return self.page.evaluate("navigator.clipboard.readText()")

    def says(self, selector, text):
        expect(self[selector]).to_contain_text(text)

    def cells(self, selector):
        return [row.locator("td, th").all_text_contents() for row in self[selector].all()]

    @property
    def view(self):
        return tuple(parse_time(self[end].input_value()) for end in ("#from", "#to"))

    @property
    def link(self):
        """The fields of the address, once it has caught up with the page."""
        address = self.page.evaluate("new Promise((resolve) => setTimeout(() => resolve(location.href), 100))")
        return dict(parse_qsl(urlsplit(address).query))

    def lane(self, node):
        return self["#lanes .lane"].filter(has=self.page.get_by_role("button", name=node, exact=True))

    def middle_of(self, node):
        """Return a thin stripe through a node's lane, as two shares of the height of all the lanes."""
        lane, lanes = self.lane(node).bounding_box(), self["#lanes canvas"].bounding_box()
        middle = lane["y"] + lane["height"] / 2 - lanes["y"]
        return (middle - 2) / lanes["height"], (middle + 2) / lanes["height"]

    def point(self, time):
        """Return where a time lies on the first lane."""
        box, (start, end) = self["#lanes canvas"].bounding_box(), self.view
        return box["x"] + box["width"] * (time - start) / (end - start), box["y"] + 10

    def painted(self, band, colour, top=0, bottom=1, tolerance=45, faintest=15):
        """Return the times at which a canvas has one of the theme's colours, between two shares of its height."""
        shares = self[f"{band} canvas"].evaluate(_COLUMNS_WITH_COLOUR, [colour, top, bottom, tolerance, faintest])
        start, end = self.view
        return [start + round(share * (end - start)) for share in shares]
