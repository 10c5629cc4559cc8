"""Serve the cluster's labels over HTTP: post a text, and get its tags.

python examples/web_service.py
curl localhost:8080/tag --data 'Where is my parcel?'
"""

import asyncio
import os

from aiohttp import web

import streamer

with streamer.LiveTagger() as tagger:

    async def tag(request: web.Request) -> web.Response:
        # In a thread, so that the model does not hold up other requests.
        (result,) = await asyncio.to_thread(tagger.tag, [await request.text()])
        return web.json_response(dict(result.tags))

    app = web.Application()
    app.router.add_post("/tag", tag)
    web.run_app(app, host="127.0.0.1", port=int(os.environ.get("PORT", "8080")))
