"""MuJoCo models whose motion is known."""

# A red ball of 1 kg on a rail, pushed by -1 to 3 N.
SLIDER = """
<mujoco model="slider">
  <option timestep="0.01"/>
  <worldbody>
    <camera name="far" pos="0 0 5"/>
    <body>
      <joint name="x" type="slide" axis="1 0 0"/>
      <geom size="0.1" mass="1" rgba="1 0 0 1"/>
    </body>
  </worldbody>
  <actuator><motor joint="x" ctrlrange="-1 3"/></actuator>
</mujoco>
"""
