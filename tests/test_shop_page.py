"""The search box of docs/shop.md, in a browser, on another origin than its server's."""

import re
import shlex
from pathlib import Path

from playwright.sync_api import expect
from samples import served, serving, write_shopify_export

PAGE = (Path(__file__).parents[1] / "docs" / "shop.md").read_text(encoding="utf-8")


def test_the_search_box_finds_and_filters_what_is_on_sale(browser, collection, tmp_path):
    write_shopify_export(tmp_path / "export.csv")
    collection.index(tmp_path / "export.csv")
    token = re.search("LOOKALIKE_SEARCH_TOKEN=(.+)", PAGE)[1]
    options = re.search(r"^lookalike serve (.+) &$", PAGE.replace("\\\n", ""), re.MULTILINE)[1]
    html = re.search("```html\n(.+?)```", PAGE, re.DOTALL)[1]

    def answer(request):
        content = html.replace("https://search.shop.example", server.address)
        request.send(200, content.encode(), Content_Type="text/html")

    with serving(answer) as shop, browser.new_page() as page:
        arguments = shlex.split(options.replace("$SHOP_ORIGIN", shop))
        with served(collection.folder, *arguments, LOOKALIKE_SEARCH_TOKEN=token) as server:
            page.goto(shop)
            found = page.locator("#found li")
            expect(page.locator("option")).to_have_count(3)
            page.get_by_role("button").click()
            expect(found).to_have_text(["Linen <b>Shirt</b>, 45", "Cap, 15"])
            expect(found.first.locator("img")).to_have_js_property("naturalWidth", 48)
            page.get_by_label("Size").select_option("S")
            page.get_by_role("searchbox").fill("shirt")
            page.get_by_role("button").click()
            expect(found).to_have_text(["Cap, 15"], timeout=30_000)
            page.get_by_label("Highest price").fill("10")
            page.get_by_role("button").click()
            expect(found).to_have_count(0)
