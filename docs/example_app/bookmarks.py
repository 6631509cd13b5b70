"""A bookmarks service: a request saves a URL, and the app's own task fills in the page's title."""

import os
import sqlite3
from contextlib import closing

from celery import Celery
from flask import Flask, abort, request
from selectolax.lexbor import LexborHTMLParser
from w3lib.encoding import html_to_unicode

import hostwise

app = Celery("bookmarks", broker=os.environ["REDIS_URL"])
app.conf.task_default_queue = "bookmarks"
crawler = hostwise.install(app)
web = Flask(__name__)


def query(statement, *values):
    with closing(sqlite3.connect("bookmarks.db")) as database, database:
        database.row_factory = sqlite3.Row
        database.execute("CREATE TABLE IF NOT EXISTS bookmarks (id INTEGER PRIMARY KEY, url, title, problem)")
        return [dict(row) for row in database.execute(statement, values)]


@web.post("/bookmarks")
def add_bookmark():
    url = request.form.get("url") or abort(400, "give a url")
    [bookmark] = query("INSERT INTO bookmarks (url) VALUES (?) RETURNING *", url)
    crawler.crawl("bookmarks").submit(
        url, link=store_title.s(bookmark["id"]), link_error=store_problem.s(bookmark["id"]), max_age="1d"
    )
    return bookmark, 202


@web.get("/bookmarks")
def list_bookmarks():
    return query("SELECT * FROM bookmarks")


# A callback may come twice, so each of these is safe to repeat.
@app.task
def store_title(result, bookmark_id):
    _, html = html_to_unicode(result["content_type"], crawler.crawl("bookmarks").body(result["id"]))
    title = LexborHTMLParser(html).css_first("title")
    query("UPDATE bookmarks SET title = ? WHERE id = ?", title.text().strip() if title else "", bookmark_id)


@app.task
def store_problem(result, bookmark_id):
    query("UPDATE bookmarks SET problem = ? WHERE id = ?", f"{result['outcome']}: {result['reason']}", bookmark_id)
