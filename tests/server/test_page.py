"""The page, in Chromium, against the real server."""

import shutil

import pytest
from playwright.sync_api import expect
from samples import draw, served

import lookalike

HOSTILE = "<img src=x onerror=\"document.title='run'\">"


@pytest.fixture(scope="module")
def server(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("page")
    rows = [
        {
            "id": f"p{n}",
            "path": draw(folder / f"{n}.png", n),
            "text": f"thing {n}",
            "Colour": ["Red", "<Blue"][n % 2],
            "price": n,
            "Title": f"title {max(n, 1)}",
        }
        for n in range(150)
    ]
    rows[0] |= {"text": HOSTILE, HOSTILE: HOSTILE}
    rows[1]["text"] = "حذاء أحمر"
    rows.append({"id": "twin", "path": shutil.copy(folder / "5.png", folder / f"{HOSTILE}.png")})
    lookalike.Collection(folder / "c").index(rows, model=tiny)
    with served(folder / "c") as server:
        server.folder = folder
        yield server


@pytest.fixture
def page(browser, server):
    """Signed in. Fails if the page throws, runs a user's text, or asks another host for anything."""
    page, faults = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda asked: asked.url.startswith((server.address, "blob:", "data:")) or faults.append(asked.url)
    )
    page.goto(server.link)
    expect(page.locator(".card").first).to_be_visible()
    yield page
    assert (faults, page.title() == "run") == ([], False)
    page.close()


def test_it_shows_the_collection_and_scrolls_to_its_end(page, server):
    assert page.url == server.address + "/"
    expect(page.locator(".card .line").first).to_have_text(HOSTILE)
    assert page.locator(".card .line").nth(1).evaluate("line => getComputedStyle(line).direction") == "rtl"
    for _ in range(40):
        if page.locator(".card").count() == 151:
            break
        page.mouse.wheel(0, 5000)
        page.wait_for_timeout(100)
    expect(page.locator(".card")).to_have_count(151)


def test_searches_have_addresses_and_back_works(page):
    page.keyboard.press("/")
    page.keyboard.type("red")
    page.keyboard.press("Enter")
    expect(page.locator(".score").first).to_be_visible()
    page.get_by_label("Colour", exact=True).select_option("<Blue")
    expect(page.get_by_label("Title", exact=True)).to_have_count(0)  # nearly each has its own
    page.get_by_label("price to").fill("4")
    page.keyboard.press("Enter")
    expect(page.locator(".card")).to_have_count(2)
    page.reload()
    expect(page.locator(".card")).to_have_count(2)
    page.get_by_label("price from").fill("9")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing passes these filters")).to_be_visible()
    page.go_back()
    expect(page.locator(".card")).to_have_count(2)
    expect(page.get_by_label("Search", exact=True)).to_have_value("red")


@pytest.mark.parametrize("how", ["drop", "paste"])
def test_a_picture_can_be_dropped_or_pasted(page, how):
    page.evaluate(
        """async (how) => {
            const files = new DataTransfer();
            files.items.add(new File([await (await fetch("/api/items/8/picture")).blob()], "a.jpg"));
            const Kind = how === "drop" ? DragEvent : ClipboardEvent;
            dispatchEvent(new Kind(how, { dataTransfer: files, clipboardData: files }));
        }""",
        how,
    )
    expect(page.locator(".card:has(.score) .line").first).to_have_text("thing 7")


def test_a_part_of_a_picture_and_marks(page, server):
    page.set_input_files("#file", server.folder / "9.png")
    expect(page.locator(".card:has(.score) .line").first).to_have_text("thing 9")
    page.get_by_role("button", name="Select a part").click()
    page.wait_for_function("() => document.querySelector('.stage img').naturalWidth")
    stage = page.locator(".stage").bounding_box()
    page.mouse.move(stage["x"] + 1, stage["y"] + 1)
    page.mouse.down()
    page.mouse.move(stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2)
    page.mouse.up()
    expect(page.get_by_text("Part of your picture")).to_be_visible()
    assert "box=0%2C0%2C24%2C20" in page.url
    same = page.get_by_role("button", name="Same").first
    same.click()
    expect(same).to_have_attribute("aria-pressed", "true")
    page.get_by_role("link", name="Teach").click()
    expect(page.get_by_text("1 same, 0 different")).to_be_visible()
    page.get_by_role("button", name="Tune").click()
    expect(page.get_by_text("That did not work")).to_be_visible(timeout=30_000)
    page.go_back()
    expect(page.get_by_text("Part of your picture")).to_be_visible()
    expect(same).to_have_attribute("aria-pressed", "true")


def test_marks_on_an_item_show_again_from_either_side(page, server):
    page.goto(server.address + "/?key=20")
    card, pressed = page.locator(".card").nth(1), page.locator("[aria-pressed=true]")
    card.get_by_role("button", name="Different").click()
    expect(pressed).to_have_text("Different")
    page.reload()
    expect(card.locator(pressed)).to_have_text("Different")
    other = card.locator("img").get_attribute("src").split("/")[-2]
    page.goto(f"{server.address}/?key={other}")
    expect(page.locator(".card", has=pressed).locator(".line")).to_have_text("thing 19")
    pressed.click()
    expect(pressed).to_have_count(0)


def test_back_returns_to_the_same_place_in_the_grid(page):
    for count in (120, 151):
        page.locator(".card").last.scroll_into_view_if_needed()
        expect(page.locator(".card").nth(count - 1)).to_be_attached()
    page.locator(".card").nth(130).get_by_role("button", name="More like this").click()
    expect(page.locator(".card:has(.score)").first).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_text("thing 130")).to_be_in_viewport()


def test_the_keyboard_reaches_details_and_steering(page):
    page.locator(".open").first.focus()
    for key in ("ArrowRight", "ArrowRight", "Enter", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("dialog")).to_contain_text("thing 3")
    page.locator("dialog").get_by_role("button", name="More like this").press("Enter")
    expect(page.locator(".card:has(.score)").first).to_be_visible()
    expect(page.locator(".chip img")).to_have_attribute("src", "/api/items/4/thumbnail")
    expect(page.locator(".card").get_by_text("thing 3", exact=True)).to_have_count(0)
    page.get_by_role("button", name="Less like this").nth(1).click()
    expect(page.locator(".chip")).to_have_count(2)


def test_duplicates_and_the_map(page):
    page.get_by_role("link", name="Duplicates").click()
    expect(page.locator(".group").first).to_contain_text(HOSTILE, timeout=60_000)
    page.get_by_role("button", name="Not a duplicate").first.click()
    expect(page.get_by_text("Remembered")).to_be_visible()
    page.reload()
    expect(page.get_by_text("No duplicates")).to_be_visible(timeout=60_000)
    page.get_by_role("link", name="Map").click()
    expect(page.frame_locator("iframe").locator("#column option").nth(1)).to_be_attached(timeout=60_000)


def test_a_phone_needs_no_sideways_scrolling_and_a_stranger_must_sign_in(page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.address + "/?key=3")
    expect(page.get_by_label("Grouping")).to_be_attached()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.context.clear_cookies()
    page.reload()
    page.get_by_label("Token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.locator(".card").first).to_be_visible()


def test_a_product_is_captioned_by_its_title_and_not_by_its_description(browser, tmp_path, tiny):
    row = {"id": "cap", "path": draw(tmp_path / "0.png", 0), "Title": "Cap", "Body": "<p>A cap of fine wool</p>"}
    lookalike.Collection(tmp_path / "c").index([row], model=tiny)
    with served(tmp_path / "c") as shop, browser.new_page() as page:
        page.goto(shop.link)
        expect(page.locator(".card .line")).to_have_text("Cap")
