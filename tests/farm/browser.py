"""Headless Chromium, which can reach nothing but loopback."""

import os
import shutil
from unittest import mock

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

_FLAGS = [
    "--headless",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--window-size=1280,900",
]


class Browser(webdriver.Chrome):
    def __init__(self):
        program, driver = shutil.which("chromium"), shutil.which("chromedriver")
        if not program or not driver:
            pytest.skip("it needs chromium and chromedriver on PATH")
        options = webdriver.ChromeOptions()
        options.binary_location = program
        options.unhandled_prompt_behavior = "dismiss and notify"  # An alert fails the next call.
        for flag in _FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        with mock.patch.dict(os.environ, no_proxy="*"):
            super().__init__(options, webdriver.ChromeService(driver))

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """In one step, since a live page may reload between two."""
        return self.execute_script(
            "const found = document.querySelectorAll(arguments[0]);"
            "return Array.from(found, each => each.innerText ?? each.textContent)",
            selector,
        )

    def text(self, selector):
        [text] = self.texts(selector)
        return text
