"""Uses the viewer's page in Chromium as a person would, and prints what it showed as JSON.

Usage: click_through.py URL [KERNEL]. KERNEL is looked for on the timeline, in the first queue.
"""

from __future__ import annotations

import json
import re
import shutil
import sys
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import Page, expect, sync_playwright

PATIENCE_MS = 120_000
TABS = ["Timeline", "Kernels", "Transfers", "Calls", "Flame graph", "Memory", "Overview"]
# Where time starts on the canvas, and the middle of its first lane.
LEFT, FIRST_LANE = 190, 35
ROWS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def open_tab(page: Page, label: str) -> None:
    page.locator("nav").get_by_role("button", name=label).click()


def rows(page: Page, table: str) -> list[list[str]]:
    return page.locator(f"[data-table={table}] tbody tr").evaluate_all(ROWS)


def settle(page: Page) -> dict[str, list[int]]:
    """Waits for the timeline, and gives the numbers that the URL then holds."""
    page.evaluate(TWO_FRAMES)
    expect(page.locator(".timeline")).to_have_attribute("aria-busy", "false")
    open_tab(page, "Timeline")
    state = parse_qsl(urlsplit(page.evaluate("location.href")).fragment)
    wanted = ("time", "event", "mark")
    return {key: [int(it) for it in value.split("_")] for key, value in state if key in wanted}


def panel(page: Page) -> dict[str, list[list[str]]]:
    sections = page.locator("aside section")
    sections.first.wait_for()
    return {
        it.locator("h3").inner_text(): it.locator("tr").evaluate_all(ROWS) for it in sections.all()
    }


def use_timeline(page: Page, kernel: str) -> dict[str, Any]:
    open_tab(page, "Timeline")
    page.keyboard.press("/")
    page.keyboard.type(kernel)
    page.keyboard.press("Enter")
    seen: dict[str, Any] = {"found": panel(page)}
    settle(page)
    page.keyboard.press("f")
    state = settle(page)
    page.keyboard.press("Escape")
    expect(page.locator("aside")).to_be_hidden()
    settle(page)

    box = page.locator("canvas").bounding_box()
    assert box
    (first, last), (start, _, length) = state["time"], state["event"]
    share = (start + length / 2 - first) / (last - first)
    page.mouse.click(box["x"] + LEFT + share * (box["width"] - LEFT), box["y"] + FIRST_LANE)
    seen["clicked"] = panel(page)
    settle(page)
    page.reload()
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    seen["reloaded"] = panel(page)
    page.get_by_role("button", name="Go to its launch").click()
    expect(page.locator("aside h3").first).to_have_text("Call")
    seen["launch"] = panel(page)

    views = {}
    for name, key in [("whole", "0"), ("key_zoom", "w"), ("key_pan", "d")]:
        page.keyboard.press(key)
        views[name] = settle(page)["time"]
    x, y = box["x"] + 400, box["y"] + 100
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 80, y, steps=2)
    page.mouse.up()
    views["drag"] = settle(page)["time"]
    page.mouse.move(x, y)
    before = page.evaluate("location.href")
    page.keyboard.down("Control")
    page.mouse.wheel(0, -200)
    page.keyboard.up("Control")
    expect(page).not_to_have_url(before)
    views["wheel"] = settle(page)["time"]
    return {**seen, "views": views}


def follow_links(page: Page) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    open_tab(page, "Overview")
    if rows(page, "stalls-0"):
        page.locator("[data-table=stalls-0] tbody tr").first.click()
        seen["gap"] = settle(page)
        open_tab(page, "Overview")
    errors = page.locator("[data-table=findings] tr:has(.error)")
    if errors.count():
        errors.first.click()
        seen["finding"] = panel(page)
    return seen


def use_page(page: Page, kernel: str | None) -> dict[str, Any]:
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    seen: dict[str, Any] = {"health": page.locator(".health").inner_text()}
    for tab in TABS:
        open_tab(page, tab)
        page.evaluate(TWO_FRAMES)
        seen[tab] = page.locator("main").text_content()
    seen["top"] = rows(page, "top")
    open_tab(page, "Calls")
    if rows(page, "calls"):
        page.get_by_role("button", name="count", exact=True).click()
        seen["calls_by_count"] = rows(page, "calls")
    if kernel:
        seen.update(use_timeline(page, kernel))
    seen.update(follow_links(page))
    page.get_by_role("button", name="Light or dark").click()
    expect(page).to_have_url(re.compile("theme=dark"))
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    seen["scripts"] = page.locator("script, img").count()
    seen["failure"] = page.locator(".failure").text_content()
    return seen


def main(url: str, kernel: str | None = None) -> None:
    browser_path = shutil.which("chromium")
    assert browser_path, "no chromium on PATH: run cargo xtask test --all"
    expect.set_options(timeout=PATIENCE_MS)
    requests: list[str] = []
    errors: list[str] = []
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=browser_path, args=flags)
        page = browser.new_page(viewport={"width": 1280, "height": 800}, color_scheme="light")
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda it: errors.append(it.text) if it.type == "error" else None)
        page.goto(url)
        seen = use_page(page, kernel)
        browser.close()
    fetched = [it for it in requests if not it.startswith("data:")]
    print(json.dumps({**seen, "requests": fetched, "errors": errors}))


if __name__ == "__main__":
    main(*sys.argv[1:])
