#!/usr/bin/env python3
"""Opens the example service's page in headless Chromium, and finds a planted leak on it."""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright
from service import MIB, Service, build, running

LEAKER = "<b>initech</b> & co"
AWKWARD = [
    '"><script>document.title="broken"</script>',
    "<img src=x onerror=alert(1)>",
    "two\nlines",
    "\u202edesrever",
    "租户",
    "x" * 5000,
]
TENANTS = 10_000


def plant(service: Service, pause: float) -> None:
    for tenant, kind, mebibytes in [
        ("acme", "pointer", 6),
        ("globex", "c", 9),
        *[(LEAKER, "rust", 6)] * 5,
        ("acme", "c", 4),
        *[(LEAKER, "rust", 6)] * 4,
    ]:
        status, _ = service.call("POST", f"/leak/{kind}?bytes={mebibytes * MIB}", tenant)
        assert status == 200, status
        time.sleep(pause)
    assert service.post(f"/hold?bytes={64 * MIB}&millis=10", LEAKER) == 503
    time.sleep(1.5)


def look(page: Page, screenshot: Path | None) -> None:
    assert page.title() == "Memory report · natptr"
    assert page.locator("script, img, h1 b, .name b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "a name is too wide"
    expect(page.locator(".tile", has_text="Largest budget")).to_contain_text(LEAKER)
    expect(page.locator(".tile", has_text="Largest place")).to_contain_text("leak_in_a_collection")
    expect(page.locator(".line", has_text=LEAKER).locator(".full")).to_be_visible()
    expect(page.locator("section", has_text="Recent refusals")).to_contain_text("overdrawn")
    expect(page.locator("polyline.counted")).to_be_visible()
    if screenshot:
        page.screenshot(path=screenshot, full_page=True)

    def share_of_width(title: str) -> float:
        box = page.locator(f'.flame a[title*="{title}"]').first.bounding_box()
        whole = page.locator(".flame").bounding_box()
        return box["width"] / whole["width"] if box and whole else 0

    assert 0.4 < share_of_width("leak_in_a_collection") < 0.8
    page.locator('.flame a[title^="globex"]').click()
    assert share_of_width("globex") > 0.99 and share_of_width("leak_in_a_collection") == 0

    last = page.locator(".line .name", has_text=f"tenant-{TENANTS - 1}")
    expect(last).to_be_hidden()
    page.locator(".more > summary").click()
    expect(last).to_be_visible()
    names = page.locator(".line .name").all_text_contents()
    assert {*AWKWARD[:2], "two%0Alines", "%E2%80%AEdesrever", "租户"} < set(names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshot", type=Path, help="where to save a picture of the page")
    screenshot = parser.parse_args().screenshot
    chromium = shutil.which("chromium") or sys.exit("chromium is not on the PATH")
    tenants = [*AWKWARD, *(f"tenant-{number}" for number in range(TENANTS))]
    settings = {"NATPTR_MAX_PHYSICAL_BYTES": "256M"}
    with running(build("glibc"), tenants, settings) as service, sync_playwright() as playwright:
        plant(service, 2 if screenshot else 0.1)
        # Chromium does not start its sandbox for root.
        launch = playwright.chromium.launch
        page = launch(executable_path=chromium, chromium_sandbox=os.geteuid() != 0).new_page()
        fetched: list[str] = []
        page.on("request", lambda request: fetched.append(request.url))
        start = time.monotonic()
        page.goto(f"http://127.0.0.1:{service.port}/")
        seconds = time.monotonic() - start
        look(page, screenshot)
        assert len(fetched) == 1, fetched
    print(f"The page of {TENANTS:,} budgets loads in {seconds:.1f} s, and shows the leak.")


if __name__ == "__main__":
    main()
