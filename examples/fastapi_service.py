"""A web service that answers each order with an interval for its delivery time, and learns from arrivals.

    pip install fastapi uvicorn
    uvicorn --app-dir examples fastapi_service:app

Run one process: a second would get only some of the labels, so the job's directory refuses it.
"""

from contextlib import asynccontextmanager

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from prometheus_client import make_asgi_app

import stream_cp

CONFIG = {"task": "regression", "calibration.confidence_level": 0.9, "state.directory": "deliveries-state"}


@asynccontextmanager
async def lifespan(app):
    with stream_cp.Job(CONFIG) as job:
        stream_cp.export_metrics(job, name="deliveries")
        yield {"job": job}


app = FastAPI(lifespan=lifespan)
app.mount("/metrics", make_asgi_app())


@app.exception_handler(ValueError)
def bad_record(request, error):
    return JSONResponse({"detail": str(error)}, 422)


@app.post("/orders/{id}")
def order(id: str, km: float, request: Request):
    minutes = 12 + 3 * km  # your model goes here
    region = request.state.job.predict({"id": id, "prediction": minutes})
    return {"minutes": minutes, "from": region["lower"], "to": region["upper"]}


@app.post("/orders/{id}/arrived")
def arrived(id: str, minutes: float, request: Request):
    return request.state.job.label({"id": id, "label": minutes})
